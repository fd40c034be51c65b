// All that this layer asks of Python: the functions of mps_opt_plugin/backend.py.
// Each may be called from any thread, and throws an Error if Python raises.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "abi.h"
#include "interpreter.h"

namespace mps_opt::backend {

// As XLA prints one, such as "{0,1}".
using Layout = std::string;

struct Shape {
  abi::ElementType type;
  std::vector<int64_t> dimensions;
  Layout layout = {};  // Empty for the default.
};

struct Output {
  Shape shape;
  std::string memory_kind;
};

// Which processes run a program, and how its arrays are divided. The strings are XLA's protos.
struct Partitioning {
  size_t partitions;
  bool runs_here;
  std::string assignment;
  // Empty if there is one partition.
  std::vector<std::string> argument_shardings, output_shardings;
};

struct Program {
  Reference object, function;
  std::string module;
  std::string name;
  int64_t source_size;
  std::vector<size_t> donated;
  std::vector<Output> outputs;
  std::vector<Layout> parameter_layouts;
  Partitioning partitioning;
};

struct Analysis {
  std::vector<std::pair<std::string, float>> costs;
  // Of the arguments, the outputs, those that both share, the temporaries, and the peak.
  std::array<int64_t, 5> bytes;
};

// An array in the caller's memory. Without strides it is dense and row-major.
struct HostArray {
  const void* data;
  const Shape& shape;
  std::vector<int64_t> byte_strides;
};

struct MemoryUse {
  int64_t active, peak, limit, cached;
};

Program compile(std::string_view module, std::string_view options);
Analysis analyze(const Program& program);
std::string serialize(const Program& program);
Program deserialize(std::string_view bytes);

// Builds the graph of the results, calls `release_arguments`, and starts the computation. MLX
// reuses the memory of any argument that has lost its last owner by then.
// A program that waits while it builds the graph may empty the `unshared` arguments even sooner.
// Results that are still pending are followed by a marker, which is computed once they all are.
// Returns nothing if the user interrupts. The interrupt is raised again once JAX has returned.
std::optional<std::vector<Reference>> launch(const Program& program,
                                             const std::vector<const Reference*>& arguments,
                                             bool are_computed, const std::vector<size_t>& unshared,
                                             const std::function<void()>& release_arguments);

// A brief wait costs less, but holds up other threads.
void wait(const Reference& array, bool is_brief);
// For an array that no other thread knows of.
void wait_alone(const Reference& array);
Reference from_host(const HostArray& source);
void to_host(const Reference& array, const HostArray& destination);
uintptr_t address(const Reference& array);
MemoryUse memory_use();

}  // namespace mps_opt::backend
