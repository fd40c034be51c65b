"""Calls of regions that run on the host."""

import hashlib
from typing import Any

from jaxlib.mlir import ir

from ..ir.ops import attr
from .printers import prints
from .syntax import Code, string


def name_of_region(op: ir.OpView) -> str:
    """Equal programs share a name, and so one compilation."""
    return hashlib.sha256(attr(op, "program").encode()).hexdigest()[:16]


@prints("mlx.host_call")
def host_call(op: ir.OpView, inputs: list[Code], **_: Any) -> str:
    return f"_host[{string(name_of_region(op))}]({', '.join(inputs)})"
