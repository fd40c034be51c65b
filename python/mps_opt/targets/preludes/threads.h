// What Metal and CUDA share: a worker is a thread, and a number is a number.

typedef bool Bool;

template <typename T, typename S> FUNCTION T k_cast(S x) { return static_cast<T>(x); }
template <typename T> FUNCTION T k_select(bool c, T a, T b) { return c ? a : b; }
template <typename T, typename S> FUNCTION T k_clamp(T i, S last) {
  return i < 0 ? T(0) : i > T(last) ? T(last) : i;
}
FUNCTION bool k_flag(bool c) { return c; }
FUNCTION bool k_truth(bool c) { return c; }
FUNCTION bool k_any(bool c) { return c; }
