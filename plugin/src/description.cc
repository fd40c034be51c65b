// What an executable says about itself: its text, its cost, its memory, and its serialized form.
#include <cstring>

#include "executable.h"
#include "table.h"

namespace mps_opt {

const Compiled::Analysis& Compiled::analysis() const {
  if (std::lock_guard lock(mutex_); analysis_) return *analysis_;
  auto made = std::make_unique<Analysis>(Analysis{backend::analyze(program), {}});  // Needs the GIL.
  for (const auto& [name, value] : made->figures.costs) {
    made->properties.push_back(
        {{sizeof(abi::Number), nullptr}, abi::span_of(name), abi::Number::kFloat, value, 1});
  }
  std::lock_guard lock(mutex_);
  if (!analysis_) analysis_ = std::move(made);
  return *analysis_;
}

namespace {

struct Properties {
  size_t count;
  const abi::Number* items;
};

Properties cost_analysis(Executable& e) {
  const std::vector<abi::Number>& properties = e.compiled->analysis().properties;
  return {properties.size(), properties.data()};
}

struct MemoryStats {
  int64_t code, arguments, outputs, aliased, temporary;
  int64_t on_host[5];
  int64_t peak;
};

MemoryStats memory_analysis(Executable& e) {
  const auto [arguments, outputs, aliased, temporary, peak] = e.compiled->analysis().figures.bytes;
  return {e.compiled->program.source_size, arguments, outputs, aliased, temporary, {}, peak};
}

struct Text {
  abi::Header header;
  Executable* executable;
  Code* code;  // Without a place for the bytes, it asks for their size.
};

// jaxlib prints it as HLO.
void text(Text& call) {
  require_size(call.code->header, sizeof(Code));
  const std::string& module = call.executable->compiled->program.module;
  abi::Text& bytes = call.code->bytes;
  call.code->format = abi::span_of(std::string_view("mlir"));
  if (bytes.data && bytes.size < module.size()) {
    throw Error{abi::Status::InvalidArgument, "the buffer is too small for the program"};
  }
  if (bytes.data) std::memcpy(const_cast<char*>(bytes.data), module.data(), module.size());
  bytes.size = module.size();
}

Serialized serialize(Executable& e) { return handed_over(backend::serialize(e.compiled->program)); }

struct Deserialize {
  abi::Header header;
  void* client;
  abi::Text bytes;
  Executable* executable;
};

void deserialize(Deserialize& call) {
  backend::Program program = backend::deserialize({call.bytes.data, call.bytes.size});
  call.executable = new Executable{std::make_shared<Compiled>(std::move(program))};
}

}  // namespace

void serve_descriptions(Table& table) {
  table.query<cost_analysis>(Slot::ExecutableCostAnalysis);
  table.query<memory_analysis>(Slot::ExecutableMemoryStats);
  table.call<text>(Slot::ExecutableOptimizedProgram);
  table.query<serialize>(Slot::ExecutableSerialize);
  table.call<deserialize>(Slot::LoadedDeserialize);
}

}  // namespace mps_opt
