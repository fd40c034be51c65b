// Turns plain C++ functions into PJRT entry points, which check sizes and never throw.
#pragma once

#include "abi.h"
#include "error.h"

namespace mps_opt {

using abi::Slot;

// Throws unless the caller's struct has the first `needed` bytes.
void require_size(const abi::Header& header, size_t needed);

class Table {
 public:
  // Every entry point starts out as UNIMPLEMENTED.
  Table();

  const abi::Table* get() const { return &table_; }

  // An entry point for `void function(Call&)`, where Call is the struct that JAX passes.
  template <auto function>
  static abi::Entry call_entry() {
    using Call = decltype(parameter_of(function));
    return untyped(+[](Call* call) { return guarded(call, sizeof(Call), function); });
  }

  // One for `void function(Subject&)`. PJRT allows destroying null.
  template <auto function>
  static abi::Entry command_entry() {
    using Call = abi::Command<decltype(parameter_of(function))>;
    return untyped(+[](Call* call) {
      return guarded(call, sizeof(Call), [](Call& c) {
        if (c.subject) function(*c.subject);
      });
    });
  }

  // One for `Answer function(Subject&)`. The caller's size stops at its last field, so it leaves
  // out any `padding` at the end of Answer.
  template <auto function, size_t padding = 0>
  static abi::Entry query_entry() {
    using Subject = decltype(parameter_of(function));
    using Answer = decltype(result_of(function));
    using Call = abi::Query<Subject, Answer>;
    return untyped(+[](Call* call) {
      return guarded(call, sizeof(abi::Command<Subject>) + sizeof(Answer) - padding,
                     [](Call& c) { c.answer = function(*c.subject); });
    });
  }

  template <auto function>
  void call(Slot slot) {
    install(slot, call_entry<function>());
  }

  template <auto function>
  void command(Slot slot) {
    install(slot, command_entry<function>());
  }

  template <auto function, size_t padding = 0>
  void query(Slot slot) {
    install(slot, query_entry<function, padding>());
  }

  // Serves a query whose answer never changes.
  template <auto answer>
  void constant(Slot slot) {
    query<always<answer>>(slot);
  }

  template <class Function>
  void install(Slot slot, Function* function) {
    table_.slots[static_cast<size_t>(slot)] = untyped(function);
  }

  // Adds an extension, which must live as long as the process.
  void extend(abi::Extension& extension) {
    extension.next = table_.header.extensions;
    table_.header.extensions = &extension;
  }

 private:
  template <class Function>
  static abi::Entry untyped(Function* function) {
    return reinterpret_cast<abi::Entry>(function);
  }

  template <class Result, class Parameter>
  static Parameter parameter_of(Result (*)(Parameter&));

  template <class Result, class Parameter>
  static Result result_of(Result (*)(Parameter&));

  template <auto answer>
  static decltype(answer) always(char&) {
    return answer;
  }

  template <class Call, class Body>
  static Error* guarded(Call* call, size_t needed, Body body) {
    try {
      require_size(call->header, needed);
      body(*call);
      return nullptr;
    } catch (...) {
      return new Error(current_error());
    }
  }

  abi::Table table_;
};

template <class T>
void destroy(T& object) {
  delete &object;
}

void serve_errors(Table&);
void serve_events(Table&);
void serve_client(Table&);
void serve_device(Table&);
void serve_buffers(Table&);
void serve_executables(Table&);
void serve_descriptions(Table&);
void serve_layouts(Table&);
void serve_shardings(Table&);

// The finished table, which lives as long as the process.
const abi::Table* pjrt_table();

}  // namespace mps_opt
