"""Rewrites a module to compute in float64, with a 16-bit rounding's worth of noise on demand."""

import itertools

from jaxlib.mlir import ir

from ..dialects.hlo import Tensor, elementwise
from ..ir import dtypes
from ..ir.entry import set_results
from ..ir.ops import blocks, body, entry_function, terminator
from ..ir.types import TensorType, to_mlir, type_of
from .jitter import Seed, add_seed, moved
from .rounding import epsilon, is_inexact, rounding_of

COARSE = (dtypes.F16, dtypes.BF16)
_WIDENED = (*COARSE, dtypes.F32)
_CONTROL_FLOW = ("while", "case", "if")
# What these do depends on the types that they were written for.
_AS_WRITTEN = frozenset(
    {"bitcast_convert", "complex", "constant", "constant_like", "custom_call", "fft"}
    | {"get_tuple_element", "next_after", "rng", "rng_bit_generator", "tuple"}
)

Declared = dict[ir.Value, TensorType]


def widen(module: ir.Module) -> None:
    """For an inlined module without mps ops. It gains the arguments of a `jitter.Seed`.

    Arguments keep their types, and results are widened. A `convert` to 16 bits still rounds.
    """
    entry, declared = entry_function(module), Declared()
    arguments, ops = list(body(entry).arguments), list(body(entry).operations)
    seed = add_seed(entry)
    with ir.InsertionPoint(ops[0]):
        for argument in filter(_is_widened, arguments):
            _convert_for_users(argument, declared)
    _widen_ops(ops, declared, seed)
    set_results(entry, list(terminator(body(entry)).operands))


def _is_widened(value: ir.Value) -> bool:
    return is_inexact(value, or_empty=True) and type_of(value).dtype in _WIDENED


def _retype(value: ir.Value, declared: Declared) -> None:
    declared[value] = type_of(value)
    value.set_type(to_mlir(TensorType(declared[value].shape, dtypes.F64)))


def _convert_for_users(value: ir.Value, declared: Declared) -> Tensor:
    wide = Tensor(value).astype(dtypes.F64)
    value.replace_all_uses_except(wide.value, wide.value.owner.operation)
    declared[wide.value] = type_of(value)
    return wide


def _widen_ops(ops: list[ir.OpView], declared: Declared, seed: Seed | None) -> None:
    """Leaves out the last, a terminator. A reducer cannot read the seed, so it has no noise."""
    for op, following in itertools.pairwise(ops):
        name, results = op.name.partition(".")[2], list(filter(_is_widened, op.results))
        rounds = rounding_of(op) is not None
        reads_complex = any(is_inexact(x) and type_of(x).dtype.kind == "c" for x in op.operands)
        if name in _AS_WRITTEN or (reads_complex and not len(op.regions) and name != "convert"):
            with ir.InsertionPoint(op):
                for index, operand in enumerate(list(op.operands)):
                    if operand in declared:
                        op.operands[index] = Tensor(operand).astype(declared[operand].dtype).value
            with ir.InsertionPoint(following):
                results = [_convert_for_users(result, declared).value for result in results]
        elif name == "convert" and results and type_of(op.result).dtype in COARSE:
            with ir.InsertionPoint(following):
                results = [_convert_for_users(op.result, declared).value]
        else:
            if "algorithm" in op.attributes:
                del op.attributes["algorithm"]
            for result in results:
                _retype(result, declared)
            for block in blocks(op):
                for argument in filter(_is_widened, block.arguments):
                    _retype(argument, declared)
                _widen_ops(
                    list(block.operations), declared, seed if name in _CONTROL_FLOW else None
                )
        for result in results:
            if seed and rounds and declared[result].dtype in COARSE:
                with ir.InsertionPoint(following):
                    _add_noise(result, declared, seed)


def _add_noise(value: ir.Value, declared: Declared, seed: Seed) -> None:
    uses, y = [(use.owner, use.operand_number) for use in value.uses], Tensor(value)
    dtype = declared[value].dtype
    size = elementwise("abs", y)
    if dtype == dtypes.F16:  # Below its normal range, the steps stay as they are.
        size = elementwise("maximum", size, elementwise("sign", size) * 2.0**-14)
    noisy = moved(y, size * (epsilon(dtype) / 2), seed, y).value
    declared[noisy] = declared[value]
    for user, position in uses:
        user.operands[position] = noisy
