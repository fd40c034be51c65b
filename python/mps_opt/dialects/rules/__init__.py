"""Type rules: each checks an op's operands and attributes, and gives its result types.

An ODS record names its rule. The rule takes the operands in their declared order and the
attributes as keywords. Builders and the verifier both call it, so they cannot disagree.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...ir import dtypes
from ...ir.types import TensorType
from ...registry import import_submodules
from ..spec import OpSpec

Rule = TypeVar("Rule", bound=Callable[..., TensorType | list[TensorType]])

_RULES: dict[str, Callable[..., TensorType | list[TensorType]]] = {}


class RuleError(ValueError):
    """An op breaks its rule. From a builder, that is a bug in the caller."""


def type_rule(function: Rule) -> Rule:
    if _RULES.setdefault(function.__name__, function) is not function:
        raise ValueError(f"two type rules are called {function.__name__}")
    return function


def check(holds: bool, message: str, *values: object) -> None:
    """Raises unless the condition holds. `message` is formatted with `values` only then."""
    if not holds:
        raise RuleError(message.format(*values))


@functools.cache
def _rule(name: str) -> Callable[..., TensorType | list[TensorType]]:
    import_submodules(__name__)
    return _RULES[name]


def check_element_types(spec: OpSpec, operands: Sequence[Any]) -> None:
    for declared, operand in zip(spec.operands, operands, strict=True):
        if "other" in declared.kinds:
            continue
        for item in operand if declared.arity == "many" else [operand]:
            if item is not None and (
                item.dtype not in dtypes.MLX_DTYPES or dtypes.kind(item.dtype) not in declared.kinds
            ):
                kinds = " or ".join(declared.kinds)
                raise RuleError(f"`{declared.name}` must be a tensor of {kinds}, not {item.type}")


def result_types(
    spec: OpSpec, operands: Sequence[Any], attributes: dict[str, Any]
) -> list[TensorType]:
    try:
        check_element_types(spec, operands)
        results = _rule(spec.rule)(*operands, **attributes)
    except RuleError as error:
        raise RuleError(f"'{spec.name}' op {error}") from None
    return results if isinstance(results, list) else [results]
