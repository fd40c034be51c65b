// The prelude of a kernel for mx.fast.metal_kernel, which has included MLX's utils.h by now.

#pragma METAL fp contract(off)
#define FUNCTION inline

typedef int32_t I32;
typedef uint32_t U32;
typedef int64_t I64;
typedef uint64_t U64;
typedef float F32;

template <typename T, typename S> inline T k_bits(S x) { return as_type<T>(x); }

inline uint16_t k_raw(half x) { return as_type<uint16_t>(x); }
inline uint16_t k_raw(bfloat16_t x) { return as_type<uint16_t>(x); }
inline half k_f16(U32 bits) { return as_type<half>(static_cast<uint16_t>(bits)); }
inline bfloat16_t k_bf16(U32 bits) { return as_type<bfloat16_t>(static_cast<uint16_t>(bits)); }
inline U32 k_f16_bits(F32 x) { return k_raw(static_cast<half>(x)); }
inline F32 k_of_f16_bits(U32 bits) { return static_cast<F32>(k_f16(bits)); }

inline F32 k_mul(F32 a, F32 b) { return a * b; }
inline F32 k_pow(F32 a, F32 b) { return metal::pow(a, b); }
inline F32 k_fmod(F32 a, F32 b) { return metal::fmod(a, b); }
inline F32 k_atan2(F32 a, F32 b) { return metal::precise::atan2(a, b); }
inline F32 k_ceil(F32 x) { return metal::ceil(x); }
inline F32 k_floor(F32 x) { return metal::floor(x); }
inline F32 k_rint(F32 x) { return metal::rint(x); }
inline F32 k_acos(F32 x) { return metal::precise::acos(x); }
inline F32 k_acosh(F32 x) { return metal::precise::acosh(x); }
inline F32 k_asin(F32 x) { return metal::precise::asin(x); }
inline F32 k_asinh(F32 x) { return metal::precise::asinh(x); }
inline F32 k_atan(F32 x) { return metal::precise::atan(x); }
inline F32 k_atanh(F32 x) { return metal::precise::atanh(x); }
inline F32 k_cos(F32 x) { return metal::precise::cos(x); }
inline F32 k_cosh(F32 x) { return metal::precise::cosh(x); }
inline F32 k_exp(F32 x) { return metal::precise::exp(x); }
inline F32 k_log(F32 x) { return metal::precise::log(x); }
inline F32 k_log2(F32 x) { return metal::precise::log2(x); }
inline F32 k_rsqrt(F32 x) { return metal::precise::rsqrt(x); }
inline F32 k_sin(F32 x) { return metal::precise::sin(x); }
inline F32 k_sinh(F32 x) { return metal::precise::sinh(x); }
inline F32 k_sqrt(F32 x) { return metal::precise::sqrt(x); }
inline F32 k_tan(F32 x) { return metal::precise::tan(x); }
inline F32 k_tanh(F32 x) { return metal::precise::tanh(x); }
