#include "executable.h"

#include <algorithm>

#include "buffer.h"
#include "event.h"
#include "table.h"

namespace mps_opt {

Compiled::Compiled(backend::Program compiled) : program(std::move(compiled)) {
  for (const auto& [shape, kind] : program.outputs) {
    types.push_back(shape.type);
    ranks.push_back(shape.dimensions.size());
    dimensions.insert(dimensions.end(), shape.dimensions.begin(), shape.dimensions.end());
    memories.push_back(&memory_of_kind(kind));
    kinds.add(kind);
    output_layouts.push_back(&shape.layout);
  }
  for (const auto& layout : program.parameter_layouts) parameter_layouts.push_back(&layout);
  for (const auto& each : program.partitioning.argument_shardings) argument_shardings.add(each);
  for (const auto& each : program.partitioning.output_shardings) output_shardings.add(each);
}

namespace {

struct Compile {
  abi::Header header;
  void* client;
  const Code* code;
  abi::Text options;
  Executable* executable;
};

void compile(Compile& call) {
  const Code& code = *call.code;
  require_size(code.header, sizeof(Code));
  if (std::string_view(code.format.data, code.format.size) != "mlir") {
    throw Error{abi::Status::Unimplemented, "the mlx platform compiles StableHLO, not HLO"};
  }
  backend::Program program = backend::compile({code.bytes.data, code.bytes.size},
                                              {call.options.data, call.options.size});
  call.executable = new Executable{std::make_shared<Compiled>(std::move(program))};
}

struct ExecuteOptions {
  abi::Header header;
  void* send_and_receive[4];
  int launch_id;
  abi::Span<int64_t> not_to_donate;
};

// The lists have one entry for each device.
struct Execute {
  abi::Header header;
  Executable* executable;
  const ExecuteOptions* options;
  Buffer* const* const* arguments;
  size_t device_count;
  size_t argument_count;
  Buffer** const* outputs;
  Event** done;
};

std::vector<size_t> donated_positions(const Execute& call) {
  require_size(call.options->header, sizeof(ExecuteOptions));
  const abi::Span<int64_t> kept = call.options->not_to_donate;
  std::vector<size_t> donated;
  for (size_t index : call.executable->compiled->program.donated) {
    if (index < call.argument_count && std::find(kept.begin(), kept.end(), index) == kept.end()) {
      donated.push_back(index);
    }
  }
  return donated;
}

void execute(Execute& call) {
  if (call.executable->deleted) {
    throw Error{abi::Status::InvalidArgument, "the executable has been deleted"};
  }
  if (call.device_count != 1) {
    throw Error{abi::Status::InvalidArgument, "the mlx platform has one device for each process"};
  }
  const Compiled& compiled = *call.executable->compiled;
  const std::vector<backend::Output>& outputs = compiled.program.outputs;
  const std::vector<size_t> donated = donated_positions(call);

  std::vector<std::shared_ptr<Array>> held;  // Another thread may delete a buffer meanwhile.
  std::vector<const Reference*> values;
  for (Buffer* argument : abi::Span<Buffer*>{call.arguments[0], call.argument_count}) {
    values.push_back(&held.emplace_back(argument->array())->value());
  }
  const bool arguments_are_computed =
      std::all_of(held.begin(), held.end(), [](const auto& array) { return array->finished(); });
  std::vector<std::weak_ptr<Array>> unconfirmed;
  if (!arguments_are_computed) unconfirmed.assign(held.begin(), held.end());
  std::vector<size_t> unshared;
  for (size_t index : donated) {
    if (held[index].use_count() == 2) unshared.push_back(index);  // Its buffer, and this call.
  }
  auto results = backend::launch(compiled.program, values, arguments_are_computed, unshared, [&] {
    for (size_t index : donated) call.arguments[0][index]->drop_array();
    held.clear();
  });
  const bool is_pending = !results || results->size() != outputs.size();
  if (results && results->size() != outputs.size() + is_pending) {
    throw Error{abi::Status::Internal, "the program returned the wrong number of results"};
  }

  // The host has read the arguments. Noting that spares the next call a wait.
  for (const auto& argument : unconfirmed) {
    if (const auto array = argument.lock(); array && !is_pending) array->wait();
  }
  const std::shared_ptr<Launch> launch =
      is_pending ? Launch::record(compiled.brevity, arguments_are_computed) : nullptr;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An interrupted call succeeds with failed results, so that KeyboardInterrupt is all it raises.
    auto array = results ? std::make_shared<Array>(std::move((*results)[i]), launch)
                         : std::make_shared<Array>(
                               Error{abi::Status::Cancelled, "the computation was interrupted"});
    call.outputs[0][i] = new Buffer(outputs[i].shape, *compiled.memories[i], std::move(array));
  }
  if (!call.done) return;
  call.done[0] = results && is_pending ? new Event(std::move(results->back()), launch) : new Event;
}

abi::Text name(Executable& e) { return abi::span_of(e.compiled->program.name); }
int64_t source_size(Executable& e) { return e.compiled->program.source_size; }
size_t output_count(Executable& e) { return e.compiled->types.size(); }
abi::Span<abi::ElementType> output_types(Executable& e) { return abi::span_of(e.compiled->types); }
Executable* another_handle(Executable& e) { return new Executable{e.compiled}; }
bool is_deleted(Executable& e) { return e.deleted; }
void mark_deleted(Executable& e) { e.deleted = true; }

Ragged<int64_t> output_dimensions(Executable& e) {
  return {output_count(e), e.compiled->dimensions.data(), e.compiled->ranks.data()};
}

Ragged<const char*> output_memory_kinds(Executable& e) { return ragged(e.compiled->kinds); }

}  // namespace

void serve_executables(Table& table) {
  table.call<compile>(Slot::ClientCompile);

  table.command<destroy<Executable>>(Slot::ExecutableDestroy);
  table.query<name>(Slot::ExecutableName);
  table.query<source_size>(Slot::ExecutableCodeSize);
  table.query<output_count>(Slot::ExecutableOutputCount);
  table.query<output_types>(Slot::ExecutableOutputTypes);
  table.query<output_dimensions>(Slot::ExecutableOutputDimensions);
  table.query<output_memory_kinds>(Slot::ExecutableOutputMemoryKinds);

  table.command<destroy<Executable>>(Slot::LoadedDestroy);
  table.query<another_handle>(Slot::LoadedExecutable);
  table.command<mark_deleted>(Slot::LoadedDelete);
  table.query<is_deleted>(Slot::LoadedIsDeleted);
  table.call<execute>(Slot::LoadedExecute);
}

}  // namespace mps_opt
