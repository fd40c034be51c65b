// What a kernel needs in every language. FUNCTION, the types and k_cast come from its own prelude.

// As in MLX, a NaN wins, and otherwise the second of two equal numbers.
template <typename T> FUNCTION T k_larger(T a, T b) {
  return k_select(k_truth(a > b) | k_truth(a != a), a, b);
}

template <typename T> FUNCTION T k_smaller(T a, T b) {
  return k_select(k_truth(a < b) | k_truth(a != a), a, b);
}

FUNCTION U32 k_bf16_bits(F32 x) {
  const U32 bits = k_bits<U32>(x);
  const U32 rounded = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  return k_select(k_truth(x != x), (bits >> 16) | 0x40u, rounded);
}

FUNCTION F32 k_of_bf16_bits(U32 bits) { return k_bits<F32>(bits << 16); }
