"""Calls that join processes."""

from collections.abc import Sequence

from ...ir import dtypes
from ...ir.types import TensorType, Typed
from . import check, type_rule


def _check_count(processes: int) -> None:
    check(processes > 1, "`processes` must be at least 2, but is {}", processes)


@type_rule
def like_operand(x: Typed) -> TensorType:
    return x.type


@type_rule
def one_from_each_process(x: Typed, *, processes: int) -> TensorType:
    _check_count(processes)
    return TensorType((processes, *x.shape), x.dtype)


@type_rule
def sent_between_processes(x: Typed, *, pairs: Sequence[Sequence[int]]) -> TensorType:
    check(
        all(len(pair) == 2 and min(pair) >= 0 for pair in pairs), "`pairs` must be two ranks each"
    )
    for ends in zip(*pairs, strict=True):
        check(len(set(ends)) == len(ends), "a rank sends or receives twice in {}", pairs)
    return x.type


@type_rule
def meeting(*, processes: int = 2, digest: str = "0") -> list[TensorType]:
    _check_count(processes)
    is_hex = 0 < len(digest) < 16 and not digest.strip("0123456789abcdef")
    check(is_hex, "`digest` must be up to 15 hexadecimal digits")
    return []


@type_rule
def rank_among(*, processes: int) -> TensorType:
    _check_count(processes)
    return TensorType((), dtypes.U32)
