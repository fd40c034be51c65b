#include "table.h"

#include <string>
#include <utility>

namespace mps_opt {
namespace {

Error* refuse(size_t slot) {
  return new Error{abi::Status::Unimplemented,
                   "the mlx platform does not serve PJRT entry point " + std::to_string(slot)};
}

template <size_t... slots>
void refuse_all(Table& table, std::index_sequence<slots...>) {
  (table.install(Slot{slots}, +[](void*) { return refuse(slots); }), ...);
}

}  // namespace

void require_size(const abi::Header& header, size_t needed) {
  if (header.struct_size >= needed) return;
  throw Error{abi::Status::InvalidArgument,
              "a PJRT struct has " + std::to_string(header.struct_size) + " bytes where " +
                  std::to_string(needed) + " are needed: this jaxlib is too old for the plugin"};
}

Table::Table()
    : table_{{sizeof(table_), nullptr},
             {{sizeof(table_.version), nullptr}, abi::kMajorVersion, abi::kMinorVersion},
             {}} {
  refuse_all(*this, std::make_index_sequence<abi::kSlotCount>());
}

const abi::Table* pjrt_table() {
  static const Table served = [] {
    Table table;
    for (auto serve : {serve_errors, serve_events, serve_client, serve_device, serve_buffers,
                       serve_executables, serve_descriptions, serve_layouts, serve_shardings}) {
      serve(table);
    }
    return table;
  }();
  return served.get();
}

}  // namespace mps_opt
