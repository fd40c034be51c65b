#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "backend.h"
#include "device.h"
#include "launch.h"

namespace mps_opt {

// Strings, as the two lists that PJRT hands out.
struct Strings {
  void add(const std::string& kept) {
    starts.push_back(kept.data());
    lengths.push_back(kept.size());
  }

  std::vector<const char*> starts;
  std::vector<size_t> lengths;
};

// Lists of different lengths, one for each argument or output.
template <class T>
struct Ragged {
  size_t count;
  const T* items;
  const size_t* lengths;
};

inline Ragged<const char*> ragged(const Strings& strings) {
  return {strings.starts.size(), strings.starts.data(), strings.lengths.data()};
}

// A program, with its outputs described in the flat lists that PJRT hands out.
struct Compiled {
  explicit Compiled(backend::Program compiled);

  // The cost model's figures, which are made when first asked for.
  struct Analysis {
    backend::Analysis figures;
    std::vector<abi::Number> properties;
  };
  const Analysis& analysis() const;

  const backend::Program program;
  const Brevity brevity = std::make_shared<std::atomic<bool>>(false);
  std::vector<abi::ElementType> types;
  std::vector<size_t> ranks;
  std::vector<int64_t> dimensions;
  std::vector<const Memory*> memories;
  Strings kinds, argument_shardings, output_shardings;
  std::vector<const backend::Layout*> parameter_layouts, output_layouts;

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const Analysis> analysis_;
};

// PJRT tells loaded executables from plain ones. Here both are handles on the same thing.
struct Executable {
  const std::shared_ptr<const Compiled> compiled;
  std::atomic<bool> deleted{false};
};

struct Code {
  abi::Header header;
  abi::Text bytes;
  abi::Text format;
};

// Bytes that the caller frees by way of their owner.
struct Serialized {
  abi::Text bytes;
  void* owner;
  void (*free_owner)(void*);
};

inline Serialized handed_over(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  return {abi::span_of(*owner), owner, [](void* text) { delete static_cast<std::string*>(text); }};
}

}  // namespace mps_opt
