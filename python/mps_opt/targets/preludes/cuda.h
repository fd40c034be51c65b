// The prelude of a kernel for mx.fast.cuda_kernel, which has included CUDA's 16-bit floats by now.

#define FUNCTION __device__ inline

typedef int I32;
typedef unsigned int U32;
typedef long long I64;
typedef unsigned long long U64;
typedef float F32;

template <typename T, typename S> FUNCTION T k_bits(S x) {
  T result;
  memcpy(&result, &x, sizeof(T));
  return result;
}

FUNCTION unsigned short k_raw(__half x) { return __half_as_ushort(x); }
FUNCTION unsigned short k_raw(__nv_bfloat16 x) { return __bfloat16_as_ushort(x); }
FUNCTION __half k_f16(U32 bits) { return __ushort_as_half(bits); }
FUNCTION __nv_bfloat16 k_bf16(U32 bits) { return __ushort_as_bfloat16(bits); }
FUNCTION U32 k_f16_bits(F32 x) { return k_raw(__float2half_rn(x)); }
FUNCTION F32 k_of_f16_bits(U32 bits) { return __half2float(k_f16(bits)); }

FUNCTION F32 k_mul(F32 a, F32 b) { return __fmul_rn(a, b); }
FUNCTION F32 k_pow(F32 a, F32 b) { return powf(a, b); }
FUNCTION F32 k_fmod(F32 a, F32 b) { return fmodf(a, b); }
FUNCTION F32 k_atan2(F32 a, F32 b) { return atan2f(a, b); }
FUNCTION F32 k_acos(F32 x) { return acosf(x); }
FUNCTION F32 k_acosh(F32 x) { return acoshf(x); }
FUNCTION F32 k_asin(F32 x) { return asinf(x); }
FUNCTION F32 k_asinh(F32 x) { return asinhf(x); }
FUNCTION F32 k_atan(F32 x) { return atanf(x); }
FUNCTION F32 k_atanh(F32 x) { return atanhf(x); }
FUNCTION F32 k_ceil(F32 x) { return ceilf(x); }
FUNCTION F32 k_cos(F32 x) { return cosf(x); }
FUNCTION F32 k_cosh(F32 x) { return coshf(x); }
FUNCTION F32 k_exp(F32 x) { return expf(x); }
FUNCTION F32 k_floor(F32 x) { return floorf(x); }
FUNCTION F32 k_log(F32 x) { return logf(x); }
FUNCTION F32 k_log2(F32 x) { return log2f(x); }
FUNCTION F32 k_rint(F32 x) { return rintf(x); }
FUNCTION F32 k_rsqrt(F32 x) { return rsqrtf(x); }
FUNCTION F32 k_sin(F32 x) { return sinf(x); }
FUNCTION F32 k_sinh(F32 x) { return sinhf(x); }
FUNCTION F32 k_sqrt(F32 x) { return sqrtf(x); }
FUNCTION F32 k_tan(F32 x) { return tanf(x); }
FUNCTION F32 k_tanh(F32 x) { return tanhf(x); }
