// The only file that includes pybind11, which is slow to compile. So it defines the module too.
#include "backend.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>

#include "client.h"
#include "device.h"
#include "event.h"
#include "table.h"

namespace py = pybind11;

namespace mps_opt::backend {
namespace {

// Ctrl-C, or sys.exit in a signal handler. A PJRT error would let `except Exception` swallow it.
struct Interrupted : Error {};

// Imported at the first use, so that programs on other platforms never load MLX.
py::handle python_side() {
  static PyObject* module = nullptr;  // Guarded by the GIL.
  if (!module) module = py::module_::import("mps_opt_plugin.backend").release().ptr();
  return module;
}

Reference keep(py::object object) { return Reference(object.release().ptr()); }

bool is_interrupt(const py::error_already_set& error, PyObject* failures = PyExc_Exception) {
  if (error.matches(failures)) return false;
  auto threading = py::module_::import("threading");
  return threading.attr("current_thread")().is(threading.attr("main_thread")());
}

// Makes the main thread raise `error` at its next bytecode.
void raise_later(const py::error_already_set& error) {
  auto raise = [](void* pending) {
    std::unique_ptr<py::error_already_set>(static_cast<py::error_already_set*>(pending))->restore();
    return -1;
  };
  auto pending = std::make_unique<py::error_already_set>(error);
  if (Py_AddPendingCall(raise, pending.get()) == 0) pending.release();
}

Error describe(const py::error_already_set& error) {
  try {
    auto errors = py::module_::import("mps_opt_plugin.errors");
    auto [status, message] =
        errors.attr("describe")(error.value()).cast<std::pair<int, std::string>>();
    return {abi::Status{status}, message};
  } catch (const py::error_already_set&) {
    return {abi::Status::Internal, error.what()};
  }
}

// Runs `body` with the GIL. An interrupt abandons it.
template <class Body>
auto interruptible(Body body) {
  InPython in_python;
  try {
    return body();
  } catch (const py::error_already_set& error) {
    if (!is_interrupt(error)) throw describe(error);
    raise_later(error);
    throw Interrupted{{abi::Status::Cancelled, "the computation was interrupted"}};
  }
}

// Runs `body` with the GIL, again if need be: an interrupt must not spoil a healthy array.
template <class Body>
auto to_completion(Body body, PyObject* failures = PyExc_Exception) {
  InPython in_python;
  struct Postponed {
    std::optional<py::error_already_set> interrupt;
    ~Postponed() {
      if (interrupt) raise_later(*interrupt);
    }
  } postponed;
  for (;;) {
    try {
      return body();
    } catch (const py::error_already_set& error) {
      if (postponed.interrupt || !is_interrupt(error, failures)) throw describe(error);
      postponed.interrupt = error;
    }
  }
}

// While an array is read, any exception but MLX's comes from a signal handler.
template <class Body>
void reading(Body body) {
  to_completion(body, PyExc_RuntimeError);
}

py::array view_of(const HostArray& host) {
  auto dtype = python_side().attr("dtype_of")(static_cast<int>(host.shape.type)).cast<py::dtype>();
  // Given an owner, even None, NumPy borrows the memory instead of copying it.
  return py::array(dtype, host.shape.dimensions, host.byte_strides, host.data, py::none());
}

Partitioning partitioning_from(py::handle given) {
  return {given.attr("partitions").cast<size_t>(), given.attr("runs_here").cast<bool>(),
          given.attr("assignment").cast<std::string>(),
          given.attr("argument_shardings").cast<std::vector<std::string>>(),
          given.attr("output_shardings").cast<std::vector<std::string>>()};
}

template <class... Bytes>
Program program_from(const char* function, Bytes... bytes) {
  return interruptible([&] {
    py::object compiled = python_side().attr(function)(py::bytes(bytes.data(), bytes.size())...);
    std::vector<Output> outputs;
    for (py::handle output : compiled.attr("outputs")) {
      Shape shape{abi::ElementType{output.attr("element_type").cast<int>()},
                  output.attr("shape").cast<std::vector<int64_t>>(),
                  output.attr("layout").cast<Layout>()};
      outputs.push_back({std::move(shape), output.attr("memory_kind").cast<std::string>()});
    }
    return Program{keep(compiled),
                   keep(compiled.attr("run")),
                   compiled.attr("module").cast<std::string>(),
                   compiled.attr("name").cast<std::string>(),
                   static_cast<int64_t>(py::len(compiled.attr("source"))),
                   compiled.attr("donated").cast<std::vector<size_t>>(),
                   std::move(outputs),
                   compiled.attr("parameter_layouts").cast<std::vector<Layout>>(),
                   partitioning_from(compiled.attr("partitioning"))};
  });
}

}  // namespace

Program compile(std::string_view module, std::string_view options) {
  return program_from("compile", module, options);
}

Program deserialize(std::string_view bytes) { return program_from("deserialize", bytes); }

std::string serialize(const Program& program) {
  return interruptible(
      [&] { return py::handle(program.object.get()).attr("serialized")().cast<std::string>(); });
}

Analysis analyze(const Program& program) {
  return interruptible([&] {
    py::object found = py::handle(program.object.get()).attr("analysis")();
    return Analysis{found.attr("costs").cast<decltype(Analysis::costs)>(),
                    found.attr("bytes").cast<decltype(Analysis::bytes)>()};
  });
}

std::optional<std::vector<Reference>> launch(const Program& program,
                                             const std::vector<const Reference*>& arguments,
                                             bool are_computed, const std::vector<size_t>& unshared,
                                             const std::function<void()>& release_arguments) {
  auto build_graph = [&]() -> py::list {
    py::tuple arrays(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) arrays[i] = py::handle(arguments[i]->get());
    py::tuple positions(unshared.size());
    for (size_t i = 0; i < unshared.size(); ++i) positions[i] = unshared[i];
    return py::handle(program.function.get())(arrays, are_computed, positions);
  };
  try {
    return interruptible([&] {
      py::list arrays = build_graph();
      release_arguments();
      py::object marker = python_side().attr("start")(arrays);
      if (!marker.is_none()) arrays.append(marker);
      std::vector<Reference> results;
      results.reserve(arrays.size());
      for (py::handle array : arrays) results.emplace_back(array.inc_ref().ptr());
      return results;
    });
  } catch (const Interrupted&) {
    return std::nullopt;
  }
}

void wait(const Reference& array, bool is_brief) {
  const char* function = is_brief ? "wait_briefly" : "wait";
  reading([&] { python_side().attr(function)(py::handle(array.get())); });
}

void wait_alone(const Reference& array) {
  reading([&] { python_side().attr("wait_alone")(py::handle(array.get())); });
}

Reference from_host(const HostArray& source) {
  return to_completion([&] { return keep(python_side().attr("from_host")(view_of(source))); });
}

void to_host(const Reference& array, const HostArray& destination) {
  reading([&] { python_side().attr("to_host")(py::handle(array.get()), view_of(destination)); });
}

uintptr_t address(const Reference& array) {
  return to_completion(
      [&] { return python_side().attr("address")(py::handle(array.get())).cast<uintptr_t>(); });
}

MemoryUse memory_use() {
  return to_completion([] {
    auto [active, peak, limit, cached] =
        python_side().attr("memory_use")().cast<std::array<int64_t, 4>>();
    return MemoryUse{active, peak, limit, cached};
  });
}

}  // namespace mps_opt::backend

PYBIND11_MODULE(_pjrt, module) {
  using namespace mps_opt;
  module.doc() = "The PJRT C API, served from mps_opt_plugin.backend.";
  module.def(
      "api",
      [](std::string platform_version, std::array<int64_t, 3> stablehlo_version) {
        set_versions(std::move(platform_version), stablehlo_version);
        return py::capsule(pjrt_table(), "pjrt_c_api");
      },
      py::arg("platform_version"), py::arg("stablehlo_version"));
  module.def("set_processes", set_processes, py::arg("rank"), py::arg("count"));
  module.def("processes", [] { return std::pair(local_device()->id, every_device().size); });
  module.def("prepare_for_exit", [] {
    stop_waiter();
    close_to_other_threads();
  });
}
