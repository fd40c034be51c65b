// The plugin and its client.
#include "client.h"

#include <numeric>
#include <string_view>

#include "device.h"
#include "table.h"

namespace mps_opt {
namespace {

struct Client {
  std::string_view platform = "mlx";
};

Client the_client;
std::string platform_version;
std::array<int64_t, 3> stablehlo_version;

struct NoArguments {
  abi::Header header;
};

void do_nothing(NoArguments&) {}

struct PluginAttributes {
  abi::Header header;
  abi::Span<abi::Attribute> attributes;
};

void plugin_attributes(PluginAttributes& call) {
  static const abi::Attribute version{{sizeof(abi::Attribute), nullptr},
                                      abi::span_of(std::string_view("stablehlo_current_version")),
                                      abi::Attribute::kIntegerList,
                                      abi::span_of(stablehlo_version)};
  call.attributes = {&version, 1};
}

struct Create {
  abi::Header header;
  abi::Span<abi::Attribute> options;
  void* key_value_store[4];
  Client* client;
};

void create(Create& call) { call.client = &the_client; }

abi::Text name(Client& client) { return abi::span_of(client.platform); }
abi::Text version(Client&) { return abi::span_of(platform_version); }
int process_index(Client&) { return local_device()->id; }

struct Lookup {
  abi::Header header;
  Client* client;
  int id;
  const Device* device;
};

template <auto devices>
void lookup(Lookup& call) {
  if (call.id < 0 || static_cast<size_t>(call.id) >= devices().size) {
    throw Error{abi::Status::InvalidArgument, "there is no mlx device " + std::to_string(call.id)};
  }
  call.device = devices().data[call.id];
}

struct DefaultAssignment {
  abi::Header header;
  Client* client;
  int replicas;
  int partitions;
  size_t capacity;
  int* device_ids;
};

void default_assignment(DefaultAssignment& call) {
  const size_t count = call.partitions;
  if (call.replicas != 1 || count < 1 || count > every_device().size || call.capacity < count) {
    throw Error{abi::Status::InvalidArgument, "the mlx platform has one device for each process"};
  }
  std::iota(call.device_ids, call.device_ids + count, count == 1 ? local_device()->id : 0);
}

}  // namespace

void set_versions(std::string platform, std::array<int64_t, 3> stablehlo) {
  platform_version = std::move(platform);
  stablehlo_version = stablehlo;
}

void serve_client(Table& table) {
  table.call<do_nothing>(Slot::PluginInitialize);
  table.call<plugin_attributes>(Slot::PluginAttributes);
  table.call<create>(Slot::ClientCreate);
  table.call<do_nothing>(Slot::ClientDestroy);
  table.call<do_nothing>(Slot::ClientUpdateProcesses);
  table.query<name>(Slot::ClientPlatformName);
  table.query<version>(Slot::ClientPlatformVersion);
  table.query<process_index>(Slot::ClientProcessIndex);
  table.query<regardless<every_device>>(Slot::ClientDevices);
  table.query<regardless<local_devices>>(Slot::ClientAddressableDevices);
  table.query<all_memories<Client>>(Slot::ClientMemories);
  table.call<lookup<every_device>>(Slot::ClientLookupDevice);
  table.call<lookup<local_devices>>(Slot::ClientLookupAddressableDevice);
  table.call<default_assignment>(Slot::ClientDefaultAssignment);
}

}  // namespace mps_opt
