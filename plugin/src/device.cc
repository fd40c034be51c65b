#include "device.h"

#include <string>
#include <vector>

#include "backend.h"
#include "table.h"

namespace mps_opt {
namespace {

const Device* new_device(int id) {
  return new Device{id, "MlxDevice(id=" + std::to_string(id) + ")"};
}

// Never destroyed: JAX may ask about a device during static destruction.
std::vector<const Device*>& devices = *new std::vector{new_device(0)};
int own_rank = 0;

const Device* itself(const Device& device) { return &device; }
int device_id(const Device& device) { return device.id; }
bool is_local(const Device& device) { return device.id == own_rank; }
int hardware_id(const Device& device) { return is_local(device) ? 0 : -1; }
abi::Text device_kind(const Device&) { return abi::span_of(std::string_view("MLX")); }
abi::Text device_name(const Device& device) { return abi::span_of(device.name); }
int memory_id(const Memory& memory) { return memory.id; }
abi::Text memory_kind(const Memory& memory) { return abi::span_of(memory.kind); }

// Unlike other lists, this one has its count first.
struct Attributes {
  size_t count;
  const abi::Attribute* items;
};

Attributes no_attributes(const Device&) { return {0, nullptr}; }

struct OwnedAttributes {
  abi::Span<abi::Attribute> items;
  void* owner;
  void (*free_owner)(void*);
};

OwnedAttributes none_of_its_own(const Device&) { return {{nullptr, 0}, nullptr, [](void*) {}}; }

struct Statistic {
  int64_t value;
  bool is_known;
};

constexpr size_t kStatisticPadding = sizeof(Statistic) - sizeof(int64_t) - sizeof(bool);

struct MemoryStats {
  int64_t in_use;
  Statistic peak, allocations, largest_allocation, limit;
  Statistic reserved, peak_reserved, reservable, largest_free_block, pool, peak_pool;
};

MemoryStats memory_stats(const Device& device) {
  if (!is_local(device)) throw Error{abi::Status::InvalidArgument, "another process has the device"};
  const backend::MemoryUse use = backend::memory_use();
  MemoryStats stats{};
  stats.in_use = use.active;
  stats.peak = {use.peak, true};
  stats.limit = {use.limit, true};
  stats.pool = {use.active + use.cached, true};
  return stats;
}

}  // namespace

void set_processes(int rank, int count) {
  for (int id = devices.size(); id < count; ++id) devices.push_back(new_device(id));
  own_rank = rank;
}

abi::Span<const Device*> every_device() { return abi::span_of(devices); }
abi::Span<const Device*> local_devices() { return {&devices.at(own_rank), 1}; }

const Memory& memory_of_kind(std::string_view kind) {
  for (const Memory* memory : memories) {
    if (memory->kind == kind) return *memory;
  }
  throw Error{abi::Status::InvalidArgument, "the mlx device has no memory " + std::string(kind)};
}

void serve_device(Table& table) {
  // The device serves as its own description.
  table.query<itself>(Slot::DeviceDescription);
  table.query<device_id>(Slot::DescriptionId);
  table.query<device_id>(Slot::DescriptionProcessIndex);
  table.query<no_attributes>(Slot::DescriptionAttributes);
  table.query<device_kind>(Slot::DescriptionKind);
  table.query<device_name>(Slot::DescriptionDebugString);
  table.query<device_name>(Slot::DescriptionToString);

  table.query<none_of_its_own>(Slot::DeviceAttributes);
  table.query<is_local>(Slot::DeviceIsAddressable);
  table.query<hardware_id>(Slot::DeviceHardwareId);
  table.query<all_memories<const Device>>(Slot::DeviceMemories);
  table.constant<&device_memory>(Slot::DeviceDefaultMemory);
  table.query<memory_stats, kStatisticPadding>(Slot::DeviceMemoryStats);

  table.query<memory_id>(Slot::MemoryId);
  table.query<memory_id>(Slot::MemoryKindId);
  table.query<memory_kind>(Slot::MemoryKind);
  table.query<memory_kind>(Slot::MemoryDebugString);
  table.query<memory_kind>(Slot::MemoryToString);
  table.query<regardless<local_devices>>(Slot::MemoryDevices);
}

}  // namespace mps_opt
