// Enough of Metal for a C++ compiler to build a kernel's text, so that it can be checked anywhere.
// Each thread is a coroutine, which a barrier suspends until its whole threadgroup has come.

#include <stdint.h>

#include <coroutine>

struct uint3 {
  uint32_t x, y, z;
};

typedef _Float16 half;
struct bfloat16_t {
  uint16_t bits;
};

template <typename T, typename S> T as_type(S x) { return __builtin_bit_cast(T, x); }

#define UNARY(name) inline float name(float x) { return __builtin_##name##f(x); }
#define BINARY(name) inline float name(float a, float b) { return __builtin_##name##f(a, b); }

namespace metal {
UNARY(ceil) UNARY(floor) UNARY(rint) BINARY(fmod) BINARY(pow)
namespace precise {
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cos) UNARY(cosh)
UNARY(exp) UNARY(log) UNARY(log2) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh)
BINARY(atan2)
inline float rsqrt(float x) { return 1 / sqrt(x); }
}  // namespace precise
}  // namespace metal

struct Thread {
  struct promise_type {
    Thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

// Runs threadgroups `first` to `end`. `start(grid, threadgroup, thread)` makes a thread.
template <uint32_t size, typename F> void dispatch(uint32_t first, uint32_t end, F start) {
  for (uint32_t group = first; group < end; ++group) {
    auto at = [&](uint32_t n) { return start({group * size + n, 0, 0}, {group, 0, 0}, {n, 0, 0}); };
    if constexpr (requires { at(0).handle; }) {
      Thread threads[size];
      for (uint32_t n = 0; n < size; ++n) threads[n] = at(n);
      // Taking turns in both directions shows up a missing barrier.
      for (uint32_t done = 0, turn = group; done < size; ++turn) {
        for (uint32_t n = 0; n < size; ++n) {
          const auto handle = threads[turn % 2 ? n : size - 1 - n].handle;
          handle.resume();
          done += handle.done();
        }
        // Some threads have ended while others wait at a barrier, which hangs a GPU.
        if (done % size) __builtin_trap();
      }
      for (Thread thread : threads) thread.handle.destroy();
    } else {
      for (uint32_t n = 0; n < size; ++n) at(n);
    }
  }
}

#define device
#define constant
#define threadgroup static thread_local
#define threadgroup_barrier(flags) co_await std::suspend_always {}
