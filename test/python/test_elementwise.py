"""Every elementwise op on every type, at zeros, ties and extremes.

The reference is XLA, except where XLA departs from the specification.
"""

import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from jaxlib.mlir.dialects import chlo, stablehlo

import mps_opt
from mps_opt.ir import dtypes
from support.case import normal
from support.engines import run_on_mlx
from support.sweep import Op, disagreements, module_text, pairs, special_values

INTEGERS = sorted(filter(dtypes.is_integer, dtypes.MLX_DTYPES), key=str)
FLOATS = [dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64]
NARROW = [dtype for dtype in dtypes.MLIR_NAMES if dtypes.storage(dtype) != dtype]
CONVERSIONS = [Op("convert", result=dtype) for dtype in sorted(dtypes.MLX_DTYPES, key=str)]
DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")

# NumPy warns when the tests themselves compute with NaN and infinity.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def ops(names, arity=1, ulps=0, result=None):
    """Leaves out the ops that came after the oldest JAX that is supported."""
    newer = {"exp2": "Exp2Op", "log2": "Log2Op", "fma": "FmaOp", "chlo.mulhi": "MulhiOp"}
    return [
        Op(name, arity, ulps, result)
        for name in names.split()
        if name not in newer or hasattr(stablehlo, newer[name]) or hasattr(chlo, newer[name])
    ]


def comparisons(order=None, directions=DIRECTIONS):
    kind = f", compare_type = #stablehlo<comparison_type {order}>" if order else ""
    return [
        Op(
            "compare",
            2,
            0,
            dtypes.BOOL,
            f"comparison_direction = #stablehlo<comparison_direction {d}>{kind}",
        )
        for d in directions
    ]


def computed_by(*functions, dtype):
    """A reference that applies a Python function for each op, element by element."""

    def reference(_, *arrays):
        rows = list(zip(*(x.tolist() for x in arrays), strict=True))
        return [np.array([function(*row) for row in rows], dtype) for function in functions]

    return reference


def every_value(dtype):
    return np.arange(2 ** dtypes.bit_width(dtype), dtype=dtypes.unsigned(dtype)).view(dtype)


def test_booleans():
    swept = ops("add multiply and or xor maximum minimum", 2) + ops("not") + comparisons()
    assert not disagreements(swept + CONVERSIONS, pairs(special_values(dtypes.BOOL)))


@pytest.mark.parametrize("dtype", [*INTEGERS, *filter(dtypes.is_integer, NARROW)], ids=str)
def test_integers(dtype):
    swept = ops("add subtract multiply divide remainder and or xor maximum minimum", 2)
    swept += ops("shift_left shift_right_logical shift_right_arithmetic", 2)
    swept += ops("negate not") + comparisons(directions=["LT"])
    swept += ops("abs sign") if dtypes.kind(dtype) == "int" else []
    swept += ops("power" if dtype in NARROW else "chlo.mulhi", 2)
    swept += [Op("convert", result=d) for d in (dtypes.BOOL, dtypes.U8, dtypes.I64, dtypes.BF16)]
    assert not disagreements(swept, pairs(special_values(dtype)))


@pytest.mark.parametrize("dtype", [*INTEGERS, *filter(dtypes.is_integer, NARROW)], ids=str)
def test_bit_counts(dtype):
    """The XLA of JAX 0.10 counts eight bits of an int4."""
    width = dtypes.bit_width(dtype)
    counts = computed_by(
        lambda x: (x % 2**width).bit_count(),
        lambda x: width - (x % 2**width).bit_length(),
        dtype=dtype,
    )
    assert not disagreements(ops("popcnt count_leading_zeros"), [special_values(dtype)], counts)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_powers(dtype):
    """XLA reads only six bits of the exponent."""
    low, modulus = int(np.iinfo(dtype).min), 2 ** dtypes.bit_width(dtype)

    def power(x, y):
        return 0 if y < 0 and abs(x) != 1 else (pow(x, abs(y), modulus) - low) % modulus + low

    reference = computed_by(power, dtype=dtype)
    assert not disagreements(ops("power", 2), pairs(special_values(dtype)), reference)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_arithmetic(dtype):
    swept = ops("add subtract multiply divide remainder chlo.next_after", 2)
    swept += ops("power atan2 maximum minimum", 2, ulps=4)
    swept += comparisons() + comparisons("TOTALORDER")
    assert not disagreements(swept, pairs(special_values(dtype)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_rounding(dtype):
    swept = ops("abs negate sign floor ceil round_nearest_even round_nearest_afz sqrt chlo.square")
    swept += ops("is_finite chlo.is_inf chlo.is_pos_inf chlo.is_neg_inf", result=dtypes.BOOL)
    swept += [
        Op("reduce_precision", attributes=f"exponent_bits = {e} : i32, mantissa_bits = {m} : i32")
        for e, m in [(5, 10), (8, 7), (4, 3), (2, 0), (1, 1), (11, 52)]
    ]
    assert not disagreements(swept + CONVERSIONS, [special_values(dtype)])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_functions_keep_their_relative_accuracy(dtype, monkeypatch):
    """Among the values are 88.5, where MLX's exp overflows, and 1e-10, where its erf is noise."""
    monkeypatch.delenv("MPS_OPT_TARGET", False)  # A target mends only its own device's functions.
    swept = ops("cbrt cosine sine tan tanh exp2 log log2 log_plus_one rsqrt", ulps=8)
    swept += ops("exponential exponential_minus_one logistic", ulps=min(16, dtype.itemsize**2))
    names = "acos acosh asin asinh atan atanh cosh sinh erf erfc erf_inv bessel_i1e digamma"
    swept += [Op(f"chlo.{name}", ulps=16) for name in names.split()]
    swept += ops("chlo.lgamma", ulps=64 if dtype.itemsize > 2 else 2)
    assert not disagreements(swept, [special_values(dtype)])


@pytest.mark.parametrize("dtype", [dtypes.F32, dtypes.F64], ids=str)
def test_fma_keeps_what_the_product_would_round_away(dtype):
    x, y = normal(50, dtype=dtype), normal(50, dtype=dtype, seed=1)
    exact = computed_by(lambda x, y, z: float(Fraction(x) * Fraction(y) + Fraction(z)), dtype=dtype)
    for fma in ops("fma", 3, ulps=1):
        assert not disagreements([fma], [x, y, -(x * y)], exact)
        x, y = pairs(np.array([0, -0.0, 1.5, -3, np.inf, -np.inf, np.nan], dtype))
        assert not disagreements([fma], [x, y, x[::-1].copy()])


def complex_grid(*parts):
    return np.stack(pairs(np.array(parts, dtypes.F32)), -1).view(dtypes.C64).ravel()


def test_complex_functions():
    swept = ops("abs real imag", ulps=4, result=dtypes.F32)
    swept += ops("negate sign sqrt rsqrt chlo.square chlo.conj cosine sine tan tanh", ulps=32)
    swept += ops("exponential exponential_minus_one log log_plus_one logistic", ulps=32)
    swept += ops("chlo.acos chlo.acosh chlo.asin chlo.asinh chlo.atan chlo.atanh", ulps=32)
    swept += ops("chlo.cosh chlo.sinh", ulps=32)
    assert not disagreements(
        swept + CONVERSIONS, [complex_grid(0, -0.0, 0.1, -0.5, 1, -1, 2.5, 30)]
    )


def test_complex_arithmetic():
    swept = ops("add subtract multiply divide power atan2", 2, ulps=32)
    x, y = (normal(40, 2, seed=seed).view(dtypes.C64).ravel() for seed in range(2))
    assert not disagreements(swept + comparisons(directions=["EQ", "NE"]), [x, y])


def test_complex_numbers_are_ordered_by_real_then_imaginary_part():
    """XLA refuses to order them, and its maximum ignores the imaginary part."""
    arrays = pairs(complex_grid(-1, 0, math.inf))

    def key(z):
        return z.real, z.imag

    extremes = computed_by(lambda *z: max(z, key=key), lambda *z: min(z, key=key), dtype=dtypes.C64)
    assert not disagreements(ops("maximum minimum", 2), arrays, extremes)
    order = computed_by(lambda x, y: key(x) < key(y), lambda x, y: key(x) >= key(y), dtype=bool)
    assert not disagreements(comparisons(directions=["LT", "GE"]), arrays, order)


def test_complex128_is_refused_with_advice():
    text = module_text(ops("negate"), [np.zeros(2, dtypes.C128)])
    with pytest.raises(mps_opt.UnsupportedError, match="no complex128; use complex64"):
        mps_opt.compile(text)


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_rounding_to_narrow_types(source):
    """Every float16 is tried, and so is every tie of the narrow formats. XLA lacks float6."""
    values = every_value(dtypes.F16)[::4].astype(source)
    values = np.concatenate([values, np.nextafter(values, values.dtype.type(1))])
    values = values[(values == 0) | ~(abs(values) < 1e-30)]
    swept = [Op("convert", result=dtype) for dtype in NARROW if dtypes.bit_width(dtype) != 6]
    assert not disagreements(swept, [values])


@pytest.mark.parametrize("dtype", list(filter(dtypes.is_float, NARROW)), ids=str)
def test_narrow_floats_compute_as_ml_dtypes_does(dtype):
    swept = [Op("convert", result=dtypes.F32), *ops("multiply", 2), *comparisons(directions=["LT"])]
    arrays = pairs(every_value(dtype))
    assert not disagreements(swept, arrays, lambda _, x, y: [x.astype(dtypes.F32), x * y, x < y])


@pytest.mark.parametrize("target", ["cpu", "metal"])
def test_float16_sigmoid_and_silu_keep_their_tails(target):
    """XLA gives 0 here in some versions, because exp(-x) overflows."""
    x = np.float16([-11.2])
    lowered = jax.jit(lambda x: (jax.nn.sigmoid(x), jax.nn.silu(x))).lower(x)
    sigmoid = 1 / (1 + np.exp(-x.astype(float)))
    results = run_on_mlx(lowered, x, target=target)
    np.testing.assert_allclose(results, [sigmoid, x * sigmoid], rtol=5e-3)


@pytest.fixture
def compiled(monkeypatch):
    """Each fused kernel costs a run of the C++ compiler, so only a few tests ask for this."""
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")


def test_signed_overflow_wraps_in_a_fused_kernel(compiled):
    def holds_without_overflow(x):
        return (x + 1 > x) & (abs(x) >= 0) & ((x * 2 > 0) == (x > 0))

    x = np.array([2**31 - 1, -(2**31), 2**30, 5], np.int32)
    (result,) = run_on_mlx(jax.jit(holds_without_overflow).lower(x), x)
    assert result.tolist() == [False, False, False, True]


def test_guards_survive_in_a_fused_kernel(compiled):
    assert not disagreements(ops("divide", 2), pairs(special_values(dtypes.I32)))
    assert not disagreements([Op("convert", result=dtypes.I32)], [special_values(dtypes.F32)])
