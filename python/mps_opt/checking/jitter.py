"""Makes every op of a module err by as much as it may, at random.

How far the results then move is their tolerance. So it follows the program's own conditioning
through cancellation, comparisons, loops and solves, which no fixed bound can do.
"""

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ..analysis.loops import bound_of
from ..dialects import hlo
from ..dialects.hlo import Tensor, elementwise
from ..ir import dtypes
from ..ir.entry import update_signature
from ..ir.ops import attr, attributes, blocks, body, entry_function, terminator, walk
from ..ir.types import TensorType, to_mlir
from ..passes.stablehlo.expand import expand_op
from .rounding import ARITHMETIC, Rounding, epsilon, is_factorisation, is_inexact, rounding_of

# A loop that runs until it converges might never end with errors in every step.
_JITTERED_STEPS = 1000
_LARGEST = np.iinfo(np.int32).max
_SCALINGS = ("stablehlo.multiply", "stablehlo.divide")
_SUBTRACTED = (("stablehlo.subtract", 1), ("stablehlo.negate", 0))


class Seed(NamedTuple):
    """An element's error is `bits * factor + offset`, wrapped, with the bits of its `_key`."""

    factor: Tensor
    offset: Tensor


NO_ERRORS = (np.int32(0), np.int32(0))


def seeds(count: int) -> Iterator[tuple[np.int32, np.int32]]:
    """Values for the two new arguments. With the first two, all errors point the same way."""
    yield from [(np.int32(0), np.int32(_LARGEST)), (np.int32(0), np.int32(-_LARGEST))]
    for factor, offset in np.random.default_rng(0).integers(1 << 20, _LARGEST, (count - 2, 2)):
        yield np.int32(factor | 1), np.int32(offset)


def add_jitter(module: ir.Module) -> bool:
    """Gives an inlined module two more arguments, and says whether any op of it rounds."""
    entry = entry_function(module)
    if not _rounds(entry):
        return False
    _jitter_block(body(entry), add_seed(entry))
    return True


def add_seed(entry: ir.OpView) -> Seed:
    scalar = to_mlir(TensorType((), dtypes.I32))
    seed = Seed(*(Tensor(body(entry).add_argument(scalar, entry.location)) for _ in range(2)))
    update_signature(entry)
    if "arg_attrs" in entry.attributes:
        del entry.attributes["arg_attrs"]
    return seed


def _rounds(root: ir.OpView) -> bool:
    return any(_is_fused(op) or rounding_of(op) for op in walk(root))


def _is_fused(op: ir.OpView) -> bool:
    return op.operation.name.startswith("mps.")


def _jitter_block(block: ir.Block, seed: Seed) -> None:
    _jitter_ops(list(block.operations), seed)


def _jitter_ops(ops: list[ir.OpView], seed: Seed) -> None:
    """Leaves out the last, which only marks the end."""
    for op, following in itertools.pairwise(ops):
        name = op.operation.name
        if name == "stablehlo.while" and _rounds(op) and bound_of(op) is None:
            _jitter_first_steps(op, seed)
        elif name in ("stablehlo.while", "stablehlo.case", "stablehlo.if"):
            for inner in blocks(op):
                _jitter_block(inner, seed)
        elif _is_fused(op):
            _jitter_fused(op, following, seed)
        elif rounding := rounding_of(op):
            with ir.InsertionPoint(following):
                _jitter_results(op, rounding, seed)
            if is_factorisation(op):
                with ir.InsertionPoint(op):
                    _jitter_operands(op, seed)


def _jitter_fused(op: ir.OpView, following: ir.OpView, seed: Seed) -> None:
    """Adds the op's own error, and those of its expansion, which two unused constants delimit."""
    with ir.InsertionPoint(op):
        start = hlo.constant(0, dtypes.I32).value.owner
    with ir.InsertionPoint(following):
        end = hlo.constant(0, dtypes.I32).value.owner
        if rounding := rounding_of(op):
            _jitter_results(op, rounding, seed)
    expand_op(op)
    ops = list(start.operation.block.operations)
    _jitter_ops(ops[ops.index(start) : ops.index(end) + 1], seed)


def _jitter_first_steps(loop: ir.OpView, seed: Seed) -> None:
    """Rebuilds a loop with a counter, which turns the errors off after a while."""
    with ir.InsertionPoint(loop):
        carries = [*loop.operands, hlo.constant(0, dtypes.I32).value]
        counted = ir.Operation.create(loop.name, [x.type for x in carries], carries, regions=2)
    for region, block in zip(counted.regions, list(blocks(loop)), strict=True):
        block.append_to(region)
        step = Tensor(block.add_argument(carries[-1].type, loop.location))
    with ir.InsertionPoint.at_block_begin(block):
        is_early = hlo.compare(step, "LT", _JITTERED_STEPS)
        inner = Seed(*(hlo.select(is_early, x, 0) for x in seed))
    _jitter_block(block, inner)
    end = terminator(block)
    with ir.InsertionPoint(end):
        following = elementwise("minimum", step + 1, _JITTERED_STEPS)
        ir.Operation.create(end.name, [], [*end.operands, following.value])
    end.erase()
    for old, new in zip(loop.results, counted.results, strict=False):
        old.replace_all_uses_with(new)
    loop.erase()


def _jitter_operands(op: ir.OpView, seed: Seed) -> None:
    for index, operand in enumerate(list(op.operands)):
        if is_inexact(operand):
            x = Tensor(operand)
            op.operands[index] = moved(x, _magnitude(x) * (4 * epsilon(x.dtype)), seed, x).value


def _jitter_results(op: ir.OpView, rounding: Rounding, seed: Seed) -> None:
    on_magnitudes = _on_magnitudes(op) if rounding.size == "terms" else op
    for result, terms in zip(op.results, on_magnitudes.results, strict=True):
        if is_inexact(result):
            uses = [(use.owner, use.operand_number) for use in result.uses]
            y = Tensor(result)
            error = _error(op, y, Tensor(terms), rounding)
            if op.name in _SCALINGS and any((user.name, i) in _SUBTRACTED for user, i in uses):
                error = -error  # XLA rounds one product of a * b - a * b, so they do not cancel.
            jittered = moved(y, error, seed, _key(op, y, rounding))
            for user, position in uses:
                user.operands[position] = jittered.value


def _key(op: ir.OpView, y: Tensor, rounding: Rounding) -> Tensor:
    """Elements with equal keys err alike. A function's ties are sure only for equal arguments."""
    is_function = rounding != ARITHMETIC and rounding.size in ("result", "unit")
    is_unary = len(op.operands) == 1 and op.operands[0].type == y.value.type
    return Tensor(op.operands[0]) if is_function and is_unary else y


def _error(op: ir.OpView, y: Tensor, terms: Tensor, rounding: Rounding) -> Tensor:
    size = own = _magnitude(y)
    if rounding.size == "unit":
        size = own + 1
    elif rounding.size == "operand":
        size = own + _magnitude(Tensor(op.operands[0]))
    elif rounding.size == "terms":
        largest = float(ml_dtypes.finfo(y.dtype).max)
        size = elementwise("maximum", own, _finite_or(_magnitude(terms), largest))
        if op.name == "stablehlo.scatter":
            size *= 1 + elementwise("sqrt", _update_counts(op, own.dtype)) / 4
    elif rounding.size in ("row", "matrix"):
        rank = 1 if rounding.size == "row" else max(2, len(attr(op, "fft_length", ())))
        size = hlo.reduce("maximum", _finite_or(own, 0), range(y.ndim)[-rank:], 0, keepdims=True)
    # Reducers and fused ops round to their own type on the way. Others use at least float32.
    is_stepwise = len(op.regions) or _is_fused(op)
    computed = y.dtype if is_stepwise and y.dtype.itemsize > 1 else own.dtype
    error = size.broadcast_to(y.shape) * (rounding.epsilons * epsilon(computed))
    if y.dtype.itemsize < 4:
        least = float(ml_dtypes.finfo(y.dtype).smallest_normal)
        spacing = own + elementwise("sign", own) * least if y.dtype != dtypes.BF16 else own
        return error + spacing * epsilon(y.dtype)
    if rounding == ARITHMETIC and y.dtype == own.dtype:
        # A result with few digits is an exact one, and programs count and index with those.
        # A product can end in zeros by chance, so its operands must have few digits too.
        numbers = [y, *Tensor.operands(op)] if op.name in _SCALINGS else [y]
        bits = functools.reduce(operator.or_, map(_bits, numbers))
        return hlo.select(hlo.compare(bits & 0xFFF, "EQ", 0), 0, error)
    return error


def _on_magnitudes(op: ir.OpView) -> ir.OpView:
    """A copy of the op that is given |x| for each finite x, so that nothing cancels."""
    operands = [
        _finite_or(_magnitude(Tensor(x)), 0).astype(Tensor(x).dtype).value if is_inexact(x) else x
        for x in op.operands
    ]
    copy = op.operation.clone()
    # Which element of a window is selected must not change.
    for index in range(op.name == "stablehlo.select_and_scatter", len(operands)):
        copy.operands[index] = operands[index]
    return copy


def _update_counts(scatter: ir.OpView, dtype: np.dtype) -> Tensor:
    """How many updates each element receives."""
    tensors = Tensor.operands(scatter)
    zeros, ones = hlo.full(tensors[0].shape, 0, dtype), hlo.full(tensors[-1].shape, 1, dtype)
    operands = [zeros.value, tensors[len(scatter.results)].value, ones.value]
    op = ir.Operation.create(
        scatter.name, [zeros.value.type], operands, attributes(scatter), regions=1
    )
    hlo.fill_region(op.regions[0], [TensorType((), dtype)] * 2, lambda a, b: [a + b])
    return Tensor(op.result)


def moved(y: Tensor, error: Tensor, seed: Seed, key: Tensor) -> Tensor:
    """`y` with a random error of at most this size."""
    if dtypes.kind(y.dtype) == "complex":
        return hlo.create("complex", y.type, [moved(x, error, seed, x) for x in _parts(y)])
    wide, bits = y.astype(error.dtype), _bits(key.astype(error.dtype))
    if bits.dtype == dtypes.I64:
        bits = (bits + elementwise("shift_right_logical", bits, 32)).astype(dtypes.I32)
    hashed = bits * seed.factor + seed.offset
    change = hashed.astype(error.dtype) * (1 / _LARGEST) * error
    result = (wide + change).astype(y.dtype)
    # Zeros keep their sign, and the largest finite number, which masks use, stays finite.
    applies = hlo.compare(change, "NE", 0) & _is_finite(result)
    return hlo.select(applies, result, y)


def _magnitude(x: Tensor) -> Tensor:
    """About |x|, as a real number of at least 32 bits. XLA crashes on `abs` of a complex iota."""
    if dtypes.kind(x.dtype) == "complex":
        real, imaginary = map(_magnitude, _parts(x))
        return real + imaginary
    return elementwise("abs", x.astype(dtypes.accumulator(x.dtype)))


def _parts(z: Tensor) -> list[Tensor]:
    return [
        hlo.create(part, (z.shape, dtypes.real_part(z.dtype)), [z]) for part in ("real", "imag")
    ]


def _bits(x: Tensor) -> Tensor:
    return hlo.create("bitcast_convert", (x.shape, dtypes.signed(x.dtype)), [x])


def _finite_or(x: Tensor, otherwise: float) -> Tensor:
    return hlo.select(_is_finite(x), x, otherwise)


def _is_finite(x: Tensor) -> Tensor:
    return hlo.create("is_finite", (x.shape, dtypes.BOOL), [x])
