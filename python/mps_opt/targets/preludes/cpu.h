// The prelude of a kernel for the CPU, in the vector extension of GCC and Clang. A number is a
// vector with an element for each of W workers. No header of the C++ library is read, for speed.

#include <stdint.h>

#define FUNCTION static inline __attribute__((always_inline))
#define EACH _Pragma("GCC unroll 16") for (int n = 0; n < W; ++n)

#if defined(__AVX512F__)
constexpr int NATIVE = 16;
#elif defined(__AVX2__)
constexpr int NATIVE = 8;
#else
constexpr int NATIVE = 4;
#endif
constexpr int W = MOST_WORKERS < NATIVE ? MOST_WORKERS : NATIVE;

template <typename E> struct VectorOf {
  typedef E type __attribute__((vector_size(W * sizeof(E))));
};
template <typename E> using Vector = typename VectorOf<E>::type;

typedef Vector<int32_t> I32;
typedef Vector<uint32_t> U32;
typedef Vector<int64_t> I64;
typedef Vector<uint64_t> U64;
typedef Vector<float> F32;
typedef Vector<double> F64;
// All bits of an element are set, or none.
typedef I32 Bool;
#if OFFSET_BITS == 64
typedef int64_t Offset;
#else
typedef int32_t Offset;
#endif
typedef Vector<Offset> Offsets;

template <typename T, typename S>
FUNCTION auto k_convert(S x, int) -> decltype((void)x[0], T{}) {
#if defined(__AVX512DQ__) && !defined(__clang__)
  // GCC 12 can crash on the direct conversion.
  if constexpr (__is_same(S, I32) && __is_same(T, F64)) {
    return __builtin_convertvector(__builtin_convertvector(x, I64), T);
  }
#endif
  return __builtin_convertvector(x, T);
}
template <typename T, typename S> FUNCTION T k_convert(S x, long) {
  // Subtracting zero keeps the sign of a zero.
  return decltype(+T{}[0])(x) - T{};
}
template <typename T, typename S> FUNCTION T k_cast(S x) { return k_convert<T>(x, 0); }
template <typename T, typename S> FUNCTION T k_bits(S x) { return (T)x; }

FUNCTION Bool k_flag(bool c) { return k_cast<Bool>(-int(c)); }
template <typename M> FUNCTION Bool k_truth(M mask) { return k_cast<Bool>(mask); }

template <typename T> FUNCTION T k_select(Bool c, T a, T b) {
  if constexpr (sizeof(T) == sizeof(Bool)) {
    return c ? a : b;
  } else {
    const I64 mask = k_cast<I64>(c);
    return (T)(((I64)a & mask) | ((I64)b & ~mask));
  }
}

FUNCTION Offsets k_iota() {
  Offsets result = {};
  EACH result[n] = n;
  return result;
}

template <int reach = W / 2, typename T, typename F> FUNCTION T k_across(T x, F combine) {
  if constexpr (reach == 0) {
    return k_cast<T>(x[0]);
  } else {
#ifdef __clang__
    T other = {};
    EACH other[n] = x[n ^ reach];
#else
    const T other = __builtin_shuffle(x, k_cast<decltype(x < x)>(k_iota() ^ reach));
#endif
    return k_across<reach / 2>(combine(x, other), combine);
  }
}

FUNCTION bool k_any(Bool c) { return k_across(c, [](Bool a, Bool b) { return a | b; })[0]; }

FUNCTION Offset k_clamp(Offset i, Offset last) { return i < 0 ? 0 : i > last ? last : i; }
FUNCTION Offsets k_clamp(Offsets i, Offset last) {
  i = k_select(k_truth(i < 0), Offsets{}, i);
  return k_select(k_truth(i > last), k_cast<Offsets>(last), i);
}

template <typename T, long stride, typename E> FUNCTION T k_load(const E* from) {
  Vector<E> elements = {};
  if constexpr (stride == 1) {
    __builtin_memcpy(&elements, from, sizeof elements);
  } else {
    EACH elements[n] = from[n * stride];
  }
  return k_cast<T>(elements);
}

// Most vectors of a padded or joined array lie within one part, or wholly outside it.
template <typename T, typename E> static T k_gather(const E* from, Offsets at) {
  if (!k_any(k_truth(at != k_iota() + at[0]))) return k_load<T, 1>(from + at[0]);
  Vector<E> elements = {};
  EACH elements[n] = from[at[n]];
  return k_cast<T>(elements);
}

template <long stride, typename T, typename E> FUNCTION void k_store(E* to, T x) {
  const Vector<E> elements = k_cast<Vector<E>>(x);
  if constexpr (stride == 0) {
    *to = elements[0];
  } else if constexpr (stride == 1) {
    __builtin_memcpy(to, &elements, sizeof elements);
  } else {
    EACH to[n * stride] = elements[n];
  }
}

template <typename T, typename E> FUNCTION void k_scatter(E* to, Offsets at, T x) {
  const Vector<E> elements = k_cast<Vector<E>>(x);
  EACH to[at[n]] = elements[n];
}

template <typename T> FUNCTION T k_mul(T a, T b) { return a * b; }

FUNCTION U32 k_f16_bits(F32 x) {
  const U32 bits = (U32)x, size = bits & 0x7fffffffu;
  // Adding 0.5 rounds to the steps of a subnormal.
  const U32 tiny = (U32)((F32)size + 0.5f) - 0x3f000000u;
  const U32 normal = (size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13;
  const U32 beyond = size > 0x7f800000u ? 0x7e00u | ((size >> 13) & 0x3ffu) : U32{} + 0x7c00u;
  return ((bits >> 16) & 0x8000u) | (size < 0x38800000u ? tiny : size < 0x47800000u ? normal : beyond);
}

FUNCTION F32 k_of_f16_bits(U32 bits) {
  const U32 size = bits & 0x7fffu;
  const U32 tiny = (U32)(k_cast<F32>((I32)size) * 0x1p-24f);
  const U32 other = (size << 13) + (size < 0x7c00u ? U32{} + 0x38000000u : U32{} + 0x70000000u);
  return (F32)(((bits & 0x8000u) << 16) | (size < 0x400u ? tiny : other));
}

// The C library, one element at a time. The compiler turns those that are instructions into one.
#define OF_DOUBLES(name)                   \
  static inline F64 k_##name(F64 x) {      \
    EACH x[n] = __builtin_##name(x[n]);    \
    return x;                              \
  }
#define UNARY(name)                                         \
  OF_DOUBLES(name)                                          \
  static inline F32 k_##name(F32 x) {                       \
    float each[W];                                          \
    __builtin_memcpy(each, &x, sizeof x);                   \
    _Pragma("omp simd") for (int n = 0; n < W; ++n)         \
      each[n] = __builtin_##name##f(each[n]);               \
    __builtin_memcpy(&x, each, sizeof x);                   \
    return x;                                               \
  }
#define BINARY(name)                                        \
  template <typename T> static T k_##name(T a, T b) {       \
    for (int n = 0; n < W; ++n) {                           \
      a[n] = sizeof(a[n]) == 4 ? __builtin_##name##f(a[n], b[n]) : __builtin_##name(a[n], b[n]); \
    }                                                       \
    return a;                                               \
  }

UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil)
UNARY(cosh) UNARY(floor) UNARY(log2) UNARY(rint) UNARY(sinh) UNARY(sqrt) UNARY(tan)
OF_DOUBLES(cos) OF_DOUBLES(erf) OF_DOUBLES(exp) OF_DOUBLES(log) OF_DOUBLES(sin) OF_DOUBLES(tanh)
BINARY(atan2) BINARY(fmod) BINARY(pow)

template <typename T> FUNCTION T k_rsqrt(T x) { return 1 / k_sqrt(x); }

// The polynomials below are Chebyshev interpolants on the reduced range.

// Adding this rounds to an integer, and leaves it in the low bits.
constexpr float ROUNDER = 0x1.8p23f;
// log(2) in two parts. The first is short enough for its multiples to be exact.
constexpr float LOG2_HIGH = 0x1.62e4p-1f, LOG2_LOW = 0x1.7f7d1cp-20f;

// exp(x) = 2^power * (1 + the result).
FUNCTION F32 k_reduced_expm1(F32 x, I32& power) {
  const F32 shifted = x * 1.44269502f + ROUNDER, k = shifted - ROUNDER;
  power = (I32)((U32)shifted - 0x4b400000u);
  const F32 r = x - k * LOG2_HIGH - k * LOG2_LOW, s = r * r;
  const F32 high = (1.98910639e-4f * r + 1.39336498e-3f) * s + (8.33331048e-3f * r + 0.0416664667f);
  return r + s * (high * s + (0.166666672f * r + 0.5f));
}

FUNCTION F32 k_two_to(I32 power) { return (F32)(((U32)power + 127u) << 23); }

FUNCTION F32 k_exp(F32 x) {
  x = x > 89.0f ? F32{} + 89.0f : x;
  x = x < -104.0f ? F32{} - 104.0f : x;
  I32 power;
  const F32 fraction = 1.0f + k_reduced_expm1(x, power);
  // In two steps, since the power alone may be out of range.
  return fraction * k_two_to(power >> 1) * k_two_to(power - (power >> 1));
}

FUNCTION F32 k_tanh(F32 x) {
  const U32 sign = (U32)x & 0x80000000u;
  F32 size = (F32)((U32)x ^ sign);
  size = size > 10.0f ? F32{} + 10.0f : size;
  I32 power;
  const F32 rest = k_reduced_expm1(size + size, power), scale = k_two_to(power);
  const F32 expm1 = rest * scale + (scale - 1.0f);
  return (F32)((U32)(expm1 / (expm1 + 2.0f)) | sign);
}

FUNCTION F32 k_log(F32 x) {
  const Bool is_subnormal = x < 0x1p-126f;
  // x = 2^power * m, with m between sqrt(1/2) and sqrt(2).
  const U32 bits = (U32)(is_subnormal ? x * 0x1p23f : x) - 0x3f3504f3u;
  const F32 power = k_cast<F32>(((I32)bits >> 23) - (is_subnormal & 23));
  const F32 f = (F32)((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f, t = f / (2.0f + f), s = t * t;
  const F32 series = s * ((0.295800447f * s + 0.39988777f) * s + 0.666666865f);
  F32 result = power * LOG2_HIGH + (f - (t * (f - series) - power * LOG2_LOW));
  result = x < __builtin_inff() ? result : x;
  result = x == 0.0f ? F32{} - __builtin_inff() : result;
  return x < 0.0f ? F32{} + __builtin_nanf("") : result;
}

template <int quarters> __attribute__((noinline)) static F32 k_far_sine(F32 x, F32 near, Bool far) {
  for (int n = 0; n < W; ++n) {
    if (far[n]) near[n] = quarters ? __builtin_cosf(x[n]) : __builtin_sinf(x[n]);
  }
  return near;
}

// sin(x + quarters * pi / 2). Each part of pi / 2 has 11 bits, so that its multiples are exact.
template <int quarters> FUNCTION F32 k_sine(F32 x) {
  const F32 shifted = x * 0.636619747f + ROUNDER, k = shifted - ROUNDER;
  const U32 quadrant = (U32)shifted + quarters;
  const F32 r = x - k * 0x1.92p0f - k * 0x1.fb4p-12f - k * 0x1.444p-24f - k * 0x1.68c234p-39f;
  const F32 s = r * r;
  const F32 sine = r * (1.0f + s * ((-1.9582524e-4f * s + 8.33272282e-3f) * s - 0.166666642f));
  const F32 cosine = 1.0f + s * (((2.45425636e-5f * s - 1.3888278e-3f) * s + 0.0416666642f) * s - 0.5f);
  const F32 near = (F32)((U32)((quadrant & 1u) != 0u ? cosine : sine) ^ ((quadrant & 2u) << 30));
  const Bool far = (F32)((U32)x & 0x7fffffffu) > 8192.0f;
  return k_any(far) ? k_far_sine<quarters>(x, near, far) : near;
}

FUNCTION F32 k_sin(F32 x) { return k_sine<0>(x); }
FUNCTION F32 k_cos(F32 x) { return k_sine<1>(x); }

#include "common.h"
