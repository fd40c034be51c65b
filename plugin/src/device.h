// One device for each process, and the memories of this process's, which is MLX's default one.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "abi.h"

namespace mps_opt {

struct Device {
  int id;  // The rank of its process.
  std::string name;
};

// MLX's memory is unified, so a kind is only a label, for programs that offload to the host.
struct Memory {
  int id;
  std::string_view kind;
};

inline constexpr Memory device_memory{0, "device"};
inline constexpr Memory pinned_memory{1, "pinned_host"};
inline constexpr Memory unpinned_memory{2, "unpinned_host"};

inline constexpr std::array memories{&device_memory, &pinned_memory, &unpinned_memory};

// Call at most once, before the client is made. Without it there is one process.
void set_processes(int rank, int count);
abi::Span<const Device*> every_device();
// A list of one.
abi::Span<const Device*> local_devices();
inline const Device* local_device() { return *local_devices().begin(); }

const Memory& memory_of_kind(std::string_view kind);

// The answer to a query whose subject does not matter.
template <auto function>
auto regardless(char&) {
  return function();
}

template <class Asker>
abi::Span<const Memory*> all_memories(Asker&) {
  return abi::span_of(memories);
}

}  // namespace mps_opt
