// PJRT's extension for layouts. MLX chooses its own strides, so a layout is only a label, which
// follows an array from the program that was asked for it.
#include <string>

#include "buffer.h"
#include "executable.h"
#include "table.h"

namespace mps_opt {
namespace {

using backend::Layout;

Layout* row_major(size_t rank) {
  std::string axes;
  while (rank--) axes += std::to_string(rank) + (rank ? "," : "");
  return new Layout("{" + axes + "}");
}

Serialized serialize(Layout& layout) { return handed_over(layout); }

Layout* of_buffer(Buffer& buffer) {
  const backend::Shape& shape = buffer.shape;
  return shape.layout.empty() ? row_major(shape.dimensions.size()) : new Layout(shape.layout);
}

struct Default {
  abi::Header header;
  void* client_or_topology;
  abi::ElementType type;
  abi::Span<int64_t> dimensions;
  Layout* layout;
};

void by_default(Default& call) { call.layout = row_major(call.dimensions.size); }

// The executable keeps these.
struct Layouts {
  size_t count;
  const Layout* const* items;
};

Layouts of_outputs(Executable& e) {
  return {e.compiled->output_layouts.size(), e.compiled->output_layouts.data()};
}

Layouts of_parameters(Executable& e) {
  return {e.compiled->parameter_layouts.size(), e.compiled->parameter_layouts.data()};
}

}  // namespace

void serve_layouts(Table& table) {
  constexpr int kLayouts = 4;
  static struct {
    abi::Extension base;
    abi::Entry entries[7];
  } extension{{sizeof(extension), kLayouts, nullptr},
              {Table::command_entry<destroy<Layout>>(), Table::query_entry<serialize>(),
               Table::call_entry<by_default>(), Table::query_entry<of_buffer>(),
               Table::call_entry<by_default>(), Table::query_entry<of_outputs>(),
               Table::query_entry<of_parameters>()}};
  table.extend(extension.base);
}

}  // namespace mps_opt
