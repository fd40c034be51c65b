"""Calls back to Python."""

from collections.abc import Sequence

from ...ir.types import TensorType, Typed
from . import check, type_rule


@type_rule
def host_callback(
    inputs: Sequence[Typed], like: Sequence[Typed], *, index: int
) -> list[TensorType]:
    check(index >= 0, "`index` must not be negative, but is {}", index)
    return [x.type for x in like]


@type_rule
def no_results(inputs: Sequence[Typed]) -> list[TensorType]:
    return []
