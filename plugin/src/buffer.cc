#include "buffer.h"

#include <map>
#include <string>

#include "event.h"
#include "table.h"

namespace mps_opt {

std::shared_ptr<Array> Buffer::array() const {
  std::lock_guard lock(mutex_);
  if (!array_) throw deleted_buffer();
  return array_;
}

bool Buffer::is_deleted() const {
  std::lock_guard lock(mutex_);
  return !array_;
}

void Buffer::drop_array() {
  std::shared_ptr<Array> dropped;  // Outlives the lock, since freeing it may run Python.
  std::lock_guard lock(mutex_);
  dropped.swap(array_);
}

namespace {

// Types narrower than a byte take a whole one, both in MLX and on the host.
size_t element_size(abi::ElementType type) {
  using T = abi::ElementType;
  switch (type) {
    case T::Token: return 0;
    case T::S16: case T::U16: case T::F16: case T::BF16: return 2;
    case T::S32: case T::U32: case T::F32: return 4;
    case T::S64: case T::U64: case T::F64: case T::C64: return 8;
    case T::C128: return 16;
    default: return 1;
  }
}

size_t size_in_bytes(Buffer& buffer) {
  size_t size = element_size(buffer.shape.type);
  for (int64_t dimension : buffer.shape.dimensions) size *= dimension;
  return size;
}

abi::ElementType element_type(Buffer& buffer) { return buffer.shape.type; }
abi::Span<int64_t> dimensions(Buffer& buffer) { return abi::span_of(buffer.shape.dimensions); }
abi::Span<size_t> dynamic_dimensions(Buffer&) { return {nullptr, 0}; }
const Memory* memory(Buffer& buffer) { return &buffer.memory; }
bool is_deleted(Buffer& buffer) { return buffer.is_deleted(); }
void drop_array(Buffer& buffer) { buffer.drop_array(); }

// jaxlib aborts if this call fails, so the event carries the error.
Event* ready_event(Buffer& buffer) {
  try {
    return new Event(buffer.array());
  } catch (const Error& error) {
    return new Event(error);
  }
}

uintptr_t address(Buffer& buffer) {
  const std::shared_ptr<Array> array = buffer.array();
  if (std::optional<Error> failure = array->wait()) throw *failure;
  return backend::address(array->value());
}

template <class Destination>
struct Copy {
  abi::Header header;
  Buffer* source;
  const Destination* destination;
  Buffer* copy;
};

// MLX never overwrites an array that has another owner, so a copy can share it.
void copy_to_memory(Copy<Memory>& call) {
  call.copy = new Buffer(call.source->shape, *call.destination, call.source->array());
}

void copy_to_device(Copy<Device>& call) {
  call.copy = new Buffer(call.source->shape, device_memory, call.source->array());
}

struct Layout {
  static constexpr int kAxisOrder = 0;

  abi::Header header;
  abi::Header order_header;
  abi::Span<int64_t> minor_to_major;
  void* tiles[2];
  size_t tile_count;
  int kind;
};

std::vector<int64_t> byte_strides(const backend::Shape& shape, const Layout* layout) {
  if (!layout) return {};
  const size_t rank = shape.dimensions.size();
  if (layout->kind != Layout::kAxisOrder || layout->tile_count ||
      layout->minor_to_major.size != rank) {
    throw Error{abi::Status::Unimplemented, "a host layout must be an order of the array's axes"};
  }
  std::vector<int64_t> strides(rank);
  int64_t stride = element_size(shape.type);
  for (int64_t axis : layout->minor_to_major) {
    strides.at(axis) = stride;
    stride *= shape.dimensions[axis];
  }
  return strides;
}

struct FromHost {
  abi::Header header;
  void* client;
  const void* data;
  abi::ElementType type;
  abi::Span<int64_t> dimensions;
  abi::Span<int64_t> byte_strides;
  int lifetime_of_data;  // Of no concern: it is copied before the call returns.
  const Device* device;
  const Memory* memory;
  const Layout* device_layout;
  Event* done_with_data;
  Buffer* buffer;
};

std::shared_ptr<Array> copy_of(const backend::HostArray& source) {
  return std::make_shared<Array>(backend::from_host(source));
}

// JAX sends the 2 of `x * 2` and the indices of `x[1:3]` afresh at every call.
class RecentScalars {
 public:
  std::shared_ptr<Array> array_for(const backend::HostArray& scalar) {
    const Key key{scalar.shape.type,
                  {static_cast<const char*>(scalar.data), element_size(scalar.shape.type)}};
    std::unique_lock lock(mutex_);
    if (auto found = arrays_.find(key); found != arrays_.end()) return found->second;
    lock.unlock();  // Copying waits for the GIL.
    std::shared_ptr<Array> array = copy_of(scalar);
    lock.lock();
    if (arrays_.size() >= kCapacity) arrays_.clear();
    return arrays_[key] = array;
  }

 private:
  using Key = std::pair<abi::ElementType, std::string>;
  static constexpr size_t kCapacity = 64;

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Array>> arrays_;
};

// Never destroyed, because Python has ended by then.
RecentScalars& recent_scalars = *new RecentScalars;

void from_host(FromHost& call) {
  const backend::Shape shape{call.type, {call.dimensions.begin(), call.dimensions.end()}};
  const backend::HostArray source{
      call.data, shape, {call.byte_strides.begin(), call.byte_strides.end()}};
  call.buffer =
      new Buffer(shape, call.memory ? *call.memory : device_memory,
                 shape.dimensions.empty() ? recent_scalars.array_for(source) : copy_of(source));
  call.done_with_data = new Event;
}

struct ToHost {
  abi::Header header;
  Buffer* source;
  const Layout* layout;
  void* data;  // Null asks for the size.
  size_t size;
  Event* done;
};

void to_host(ToHost& call) {
  const backend::Shape& shape = call.source->shape;
  const size_t size = size_in_bytes(*call.source);
  if (!call.data) {
    call.size = size;
    return;
  }
  if (call.size < size) throw Error{abi::Status::InvalidArgument, "the host buffer is too small"};
  const std::shared_ptr<Array> array = call.source->array();
  if (std::optional<Error> failure = array->wait()) throw *failure;
  if (size) backend::to_host(array->value(), {call.data, shape, byte_strides(shape, call.layout)});
  call.done = new Event;
}

}  // namespace

void serve_buffers(Table& table) {
  table.call<from_host>(Slot::ClientBufferFromHost);
  table.call<to_host>(Slot::BufferToHost);
  table.call<copy_to_device>(Slot::BufferCopyToDevice);
  table.call<copy_to_memory>(Slot::BufferCopyToMemory);
  table.command<destroy<Buffer>>(Slot::BufferDestroy);
  table.command<drop_array>(Slot::BufferDelete);
  table.query<is_deleted>(Slot::BufferIsDeleted);
  table.query<element_type>(Slot::BufferElementType);
  table.query<dimensions>(Slot::BufferDimensions);
  table.query<dimensions>(Slot::BufferUnpaddedDimensions);
  table.query<dynamic_dimensions>(Slot::BufferDynamicDimensions);
  table.query<size_in_bytes>(Slot::BufferSize);
  table.query<address>(Slot::BufferAddress);
  table.query<memory>(Slot::BufferMemory);
  table.query<ready_event>(Slot::BufferReadyEvent);
  table.query<regardless<local_device>>(Slot::BufferDevice);
  table.constant<false>(Slot::BufferIsOnCpu);
}

}  // namespace mps_opt
