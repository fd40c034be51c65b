"""Regions that run on the host."""

import functools
from collections.abc import Sequence
from typing import Any

from ...errors import MpsOptError
from ...ir import dtypes
from ...ir.context import blaming_the_module, parse, working_on
from ...ir.ops import declared_types, entry_function
from ...ir.types import TensorType, Typed
from . import RuleError, check, type_rule


@functools.lru_cache(maxsize=16)
def signature_of(program: str) -> tuple[list[TensorType], list[TensorType]]:
    """The types that a region's program takes and gives."""
    try:
        with blaming_the_module():
            module = parse(program.encode())
        with working_on(module):
            return declared_types(entry_function(module))
    except MpsOptError as error:
        raise RuleError(f"`program` cannot be read: {error}") from None


@type_rule
def host_region(inputs: Sequence[Typed], *, program: str, **_: Any) -> list[TensorType]:
    """Before and after --mps-store-narrow-types, an operand may have either of its types."""
    takes, gives = signature_of(program)
    given = _stored([x.type for x in inputs])
    check(given == _stored(takes), "`program` takes ({})", ", ".join(map(str, takes)))
    return list(gives)


@type_rule
def stored_host_region(inputs: Sequence[Typed], **attributes: Any) -> list[TensorType]:
    return _stored(host_region(inputs, **attributes))


def _stored(types: Sequence[TensorType]) -> list[TensorType]:
    return [TensorType(shape, dtypes.storage(dtype)) for shape, dtype in types]
