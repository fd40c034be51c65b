"""The rules of the range and constant analyses, against every pair of 8-bit values."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import ir

from mps_opt.analysis import ranges
from mps_opt.analysis.arithmetic import ELEMENTWISE
from mps_opt.analysis.evaluate import evaluate_op
from mps_opt.analysis.loops import trip_count
from mps_opt.checking.reference import inlined
from mps_opt.checking.xla import compile_on_xla
from mps_opt.dialects import hlo
from mps_opt.ir.context import working_on
from mps_opt.ir.dtypes import BF16, BOOL, F16, I8, I16, U8, U16
from mps_opt.ir.entry import set_results
from mps_opt.ir.ops import body, entry_function, terminator, walk

COMPARISONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
ON_BOOLS = ["add", "and", "maximum", "minimum", "multiply", "not", "or", "xor"]
ON_INTEGERS = [
    *ON_BOOLS,
    *("divide", "negate", "power", "remainder", "subtract"),
    *("shift_left", "shift_right_arithmetic", "shift_right_logical"),
]
UNARY = {"abs", "negate", "not", "sign"}


def every_op(x, y):
    """Each elementwise op that the type has, and each op with a rule of its own for ranges."""
    names = ON_BOOLS if x.dtype == BOOL else ON_INTEGERS + ["abs", "sign"] * (x.dtype == I8)
    built = [hlo.elementwise(name, *([x] if name in UNARY else [x, y])) for name in names]
    built += [hlo.compare(x, direction, y) for direction in COMPARISONS]
    built += [x.astype(dtype) for dtype in (BOOL, I8, U8, I16, U16, F16, BF16) if dtype != x.dtype]
    built += [hlo.elementwise("clamp", *three) for three in [(x, y, 1), (1, x, y), (y, 1, x)]]
    return [*built, hlo.select(hlo.compare(x, "LT", y), x, y)]


@functools.cache
def tables(dtype):
    """A module with `every_op`, all pairs of operands, and XLA's results."""
    values = np.array([False, True]) if dtype == BOOL else np.sort(np.arange(256).astype(dtype))
    pairs = np.meshgrid(values, values, indexing="ij")
    module = inlined(jax.jit(lambda x, y: x, keep_unused=True).lower(*pairs))
    with working_on(module):
        entry = entry_function(module)
        with ir.InsertionPoint(terminator(body(entry))):
            results = every_op(*map(hlo.Tensor, body(entry).arguments))
        set_results(entry, [y.value for y in results])
    return module, values, pairs, compile_on_xla(module, quickly=True)(*pairs)


def intervals(values):
    """Positions in `values`: single ones and spans, around the ends, zero and the shift widths."""
    ends = [0, 1, 2, 7, 8, 127, 128, 129, 135, 136, 200, 255]
    return list(itertools.combinations_with_replacement([at for at in ends if at < len(values)], 2))


@pytest.mark.parametrize("dtype", [BOOL, I8, U8], ids=str)
def test_ranges_hold_for_every_pair(dtype):
    module, values, _, expected = tables(dtype)
    pairs = list(itertools.product(intervals(values), repeat=2))
    with working_on(module):
        block = body(entry_function(module))
        results = zip(terminator(block).operands, expected, strict=True)
        exact = [(value, y) for value, y in results if y.dtype not in (F16, BF16)]
        for spans in pairs[:: 1 + len(pairs) // 1000]:
            given = [ranges.Range(int(values[low]), int(values[high])) for low, high in spans]
            known = ranges.Ranges(dict(zip(block.arguments, given, strict=True)))
            for value, y in exact:
                reached, (low, high) = y[tuple(slice(a, b + 1) for a, b in spans)], known.of(value)
                assert low <= int(reached.min()) <= int(reached.max()) <= high, (str(value), given)


@pytest.mark.parametrize("dtype", [BOOL, I8, U8], ids=str)
def test_constants_equal_xlas_for_every_pair(dtype):
    """A rule refuses a whole array if one element is open, so each y is asked on its own."""
    module, _, (xs, ys), expected = tables(dtype)
    answered = set()
    with working_on(module):
        block = body(entry_function(module))
        for column in range(xs.shape[1]):
            known = dict(
                zip(block.arguments, (xs[:, column, None], ys[:, column, None]), strict=True)
            )
            known = {value: np.broadcast_to(x, xs.shape) for value, x in known.items()}
            for op in list(block.operations)[:-1]:
                known[op.result] = evaluate_op(op, [known[x] for x in op.operands], 256)
            for value, y in zip(terminator(block).operands, expected, strict=True):
                if known[value] is not None:
                    assert np.array_equal(known[value][:, 0], y[:, column]), (str(value), column)
                    answered.add(value)
        assert len(answered) == len(expected)


def test_every_rule_for_integers_is_covered():
    tested = {*ON_INTEGERS, *UNARY, "clamp", "convert", "select"}
    assert ranges._ARITHMETIC.keys() - tested == {"concatenate", "pad"}
    floats_only = {name for name, rule in ELEMENTWISE.items() if "_in_float64" in rule.__qualname__}
    rest = {"complex", "exponential", "imag", "is_finite", "real"}
    assert ELEMENTWISE.keys() - tested - floats_only == rest


def moves(x, fill, at):
    """The rules that are not elementwise, on values of which the analysis knows something."""
    x, fill = jnp.clip(x, 3, 100), jnp.clip(fill, 110, 120)
    return [
        *(jnp.concatenate([x, fill[None]]), lax.pad(x, fill, [(1, -1, 1)]), x[::-3], x[at[None]]),
        *(lax.dynamic_slice(x, [at], [2]), x.reshape(16, 16).T, lax.iota(x.dtype, 300)),
        *(x.max(), x.min(), x.sum(dtype=x.dtype), lax.reduce(x, fill, lax.max, [0])),
        *(lax.argmax(x, 0, x.dtype), lax.argmin(x, 0, np.int8), jnp.sort(x), *lax.top_k(x, 200)),
        lax.switch(at, [lambda: x[0], lambda: fill]),
        lax.switch(jnp.clip(at, 5, 5), [lambda: x[0], lambda: fill]),
    ]


@pytest.mark.parametrize("dtype", [I8, U8], ids=str)
def test_ranges_hold_through_moves_and_choices(dtype):
    x, function = np.arange(256).astype(dtype), jax.jit(moves)
    module = inlined(function.lower(x, x[0], np.int32(0)))
    with working_on(module):
        claims = list(map(ranges.value_range, terminator(body(entry_function(module))).operands))
    for shift in range(0, 256, 15):
        results = function(np.roll(x, shift), x[shift], np.int32(shift - 30))
        for (low, high), y in zip(claims, map(np.asarray, results), strict=True):
            assert low <= int(y.min()) <= int(y.max()) <= high


LOOP = """
func.func @main(%n: tensor<{t}>) -> tensor<{t}> {{
  %start = stablehlo.constant dense<{start}> : tensor<{t}>
  %limit = stablehlo.constant dense<{limit}> : tensor<{t}>
  %step = stablehlo.constant dense<{step}> : tensor<{t}>
  %0 = stablehlo.while(%i = %start) : tensor<{t}> cond {{
    %more = stablehlo.compare {direction}, %i, {bound} : (tensor<{t}>, tensor<{t}>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %next = stablehlo.{update} %i, %step : tensor<{t}>
    stablehlo.return %next : tensor<{t}>
  }}
  return %0 : tensor<{t}>
}}"""


@pytest.mark.parametrize("dtype", [I8, U8], ids=str)
def test_counters_that_may_wrap(dtype):
    values, random = np.sort(np.arange(256).astype(dtype)).tolist(), np.random.default_rng(0)
    for _ in range(150):
        start, limit = (values[at] for at in random.choice([0, 1, 100, 128, 250, 254, 255], 2))
        step, direction = int(random.choice([1, 1, 3, 127])), str(random.choice(COMPARISONS[2:]))
        update, bound = random.choice(["add", "subtract"]), random.choice(["%limit", "%n"])
        holds = getattr(int, f"__{direction.lower()}__")
        seen, i = [], start
        while holds(i, limit) and len(seen) <= 256:
            seen.append(i)
            i = (i + (step if update == "add" else -step) - values[0]) % 256 + values[0]
        fields = {"start": start, "limit": limit, "step": step, "direction": direction}
        element = "i8" if dtype == I8 else "ui8"
        module = inlined(LOOP.format(t=element, update=update, bound=bound, **fields))
        with working_on(module):
            loop = next(op for op in walk(module.operation) if op.name == "stablehlo.while")
            low, high = ranges.value_range(body(loop, 1).arguments[0])
            assert trip_count(loop) in (None, len(seen))
        assert all(low <= i <= high for i in seen), fields
