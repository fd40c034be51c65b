// Which devices run an executable, and PJRT's extension for how they divide its arrays.
#include "executable.h"
#include "table.h"

namespace mps_opt {
namespace {

const backend::Partitioning& partitioning(Executable& e) {
  return e.compiled->program.partitioning;
}

size_t partitions(Executable& e) { return partitioning(e).partitions; }
Serialized device_assignment(Executable& e) { return handed_over(partitioning(e).assignment); }

abi::Span<const Device*> own_devices(Executable& e) {
  return {local_devices().data, partitioning(e).runs_here};
}

Ragged<const char*> of_arguments(Executable& e) { return ragged(e.compiled->argument_shardings); }
Ragged<const char*> of_outputs(Executable& e) { return ragged(e.compiled->output_shardings); }

}  // namespace

void serve_shardings(Table& table) {
  table.constant<size_t{1}>(Slot::ExecutableReplicas);
  table.query<partitions>(Slot::ExecutablePartitions);
  table.query<own_devices>(Slot::LoadedDevices);
  table.query<device_assignment>(Slot::LoadedDeviceAssignment);

  constexpr int kShardings = 19;
  static struct {
    abi::Extension base;
    abi::Entry entries[2];
  } extension{{sizeof(extension), kShardings, nullptr},
              {Table::query_entry<of_arguments>(), Table::query_entry<of_outputs>()}};
  table.extend(extension.base);
}

}  // namespace mps_opt
