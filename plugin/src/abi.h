// The part of the PJRT C API's binary layout that this plugin uses.
//
// PJRT is a table of functions. Each takes one struct, which starts with its own size and holds
// both the arguments and the results, and returns an error or null. Structs only ever grow at the
// end, so the ones here stop at the last field that we touch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>

namespace mps_opt::abi {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 93;

struct Header {
  size_t struct_size;
  void* extensions;
};

// A pointer followed by a count: how PJRT passes every list and string.
template <class T>
struct Span {
  const T* data;
  size_t size;

  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

template <class Container>
auto span_of(const Container& items) -> Span<typename Container::value_type> {
  return {std::data(items), std::size(items)};
}

using Text = Span<char>;

// Most calls name one object, and either act on it or ask it one thing.
template <class Subject>
struct Command {
  Header header;
  Subject* subject;
};

template <class Subject, class Answer>
struct Query {
  Header header;
  Subject* subject;
  Answer answer;
};

enum class Status : int {
  Cancelled = 1,
  InvalidArgument = 3,
  ResourceExhausted = 8,
  Unimplemented = 12,
  Internal = 13,
};

// The Python side maps these to dtypes. This layer needs only their sizes.
enum class ElementType : int {
  S16 = 3, S32 = 4, S64 = 5, U16 = 7, U32 = 8, U64 = 9,
  F16 = 10, F32 = 11, F64 = 12, BF16 = 13, C64 = 14, C128 = 15, Token = 23,
};

// A named value whose payload is a list of integers.
struct Attribute {
  static constexpr int kIntegerList = 2;

  Header header;
  Text name;
  int kind;
  Span<int64_t> integers;
};

// A named value whose payload is a float.
struct Number {
  static constexpr int kFloat = 3;

  Header header;
  Text name;
  int kind;
  alignas(void*) float value;
  size_t count;
};

using Entry = void (*)();

// The start of a further table of functions. They form a list.
struct Extension {
  size_t struct_size;
  int kind;
  void* next;
};

// Positions in the table. The gaps are entry points that need no name here.
enum class Slot : size_t {
  ErrorDestroy, ErrorMessage, ErrorStatus,
  PluginInitialize, PluginAttributes,
  EventDestroy, EventIsReady, EventError, EventAwait, EventOnReady,

  ClientCreate, ClientDestroy, ClientPlatformName, ClientProcessIndex, ClientPlatformVersion,
  ClientDevices, ClientAddressableDevices, ClientLookupDevice, ClientLookupAddressableDevice,
  ClientMemories, ClientCompile, ClientDefaultAssignment, ClientBufferFromHost,

  DescriptionId, DescriptionProcessIndex, DescriptionAttributes, DescriptionKind,
  DescriptionDebugString, DescriptionToString,
  DeviceDescription, DeviceIsAddressable, DeviceHardwareId, DeviceMemories, DeviceDefaultMemory,
  DeviceMemoryStats,
  MemoryId, MemoryKind, MemoryDebugString, MemoryToString, MemoryDevices,

  ExecutableDestroy, ExecutableName, ExecutableReplicas, ExecutablePartitions,
  ExecutableOutputCount, ExecutableCodeSize, ExecutableCostAnalysis, ExecutableOutputMemoryKinds,
  ExecutableOptimizedProgram, ExecutableSerialize,
  LoadedDestroy, LoadedExecutable, LoadedDevices, LoadedDelete, LoadedIsDeleted, LoadedExecute,
  LoadedDeserialize,

  BufferDestroy = 58, BufferElementType, BufferDimensions, BufferUnpaddedDimensions,
  BufferDynamicDimensions,
  BufferSize = 64, BufferDevice, BufferMemory, BufferDelete, BufferIsDeleted, BufferCopyToDevice,
  BufferToHost, BufferIsOnCpu, BufferReadyEvent, BufferAddress, BufferShare,

  ExecutableOutputTypes = 90, ExecutableOutputDimensions, BufferCopyToMemory,
  ExecutableMemoryStats = 96, MemoryKindId,
  ClientUpdateProcesses = 113,
  LoadedDeviceAssignment = 117,
  DeviceAttributes = 128,
};

constexpr size_t kSlotCount = 129;

struct Table {
  Header header;
  struct {
    Header header;
    int major;
    int minor;
  } version;
  Entry slots[kSlotCount];
};

}  // namespace mps_opt::abi
