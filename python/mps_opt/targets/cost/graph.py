"""The lazy graph that MLX builds from a run of calls, and how an op declares its share of it."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
from jaxlib.mlir import ir

from ...dialects.access import SPECS
from ...dialects.devices import STREAM
from ...ir.types import Shape, TensorType, type_of
from ..records import Target
from . import layouts
from .figures import Cost


class Work(NamedTuple):
    """What one call does. The defaults describe one kernel that passes over its arrays once."""

    flops: int = 0
    launches: int = 1
    waits: int = 0
    # If None, every operand is read and every result written.
    bytes: int | None = None
    # Memory that is held only while it runs.
    scratch: int = 0
    # The operands whose buffer becomes the result, if nothing else needs it.
    reuses: Sequence[int] = ()
    # Whether it changes a part of its first operand, and so first copies one that it cannot reuse.
    updates: bool = False
    # A cost that is known already, as that of a loop is, and stands for all but the memory.
    known: Cost | None = None


class Kind(enum.Enum):
    GIVEN = "an argument or a constant"
    VIEW = "shares the buffer of its input"
    BROADCAST = "a view that can be fused"
    FUSABLE = "elementwise"
    KERNEL = "any other work"
    COPY = "puts a view's elements in order"


@dataclass(eq=False, slots=True)
class Node:
    """One of MLX's primitives."""

    kind: Kind
    inputs: list["Lazy"]
    work: Work
    ops: tuple[ir.OpView, ...] = ()
    on_cpu: bool = False
    results: list["Lazy"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Lazy:
    """An array of the graph."""

    node: Node
    shape: Shape
    dtype: np.dtype
    strides: Shape

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of its distinct elements: a broadcast has few."""
        sizes = zip(self.shape, self.strides, strict=True)
        return self.dtype.itemsize * math.prod(n if step else min(n, 1) for n, step in sizes)

    @property
    def is_row_major(self) -> bool:
        return layouts.is_row_major(self.shape, self.strides)


NO_WORK = Work(launches=0, bytes=0)


def given(tensor_type: TensorType) -> Lazy:
    node = Node(Kind.GIVEN, [], NO_WORK)
    node.results = [Lazy(node, *tensor_type, layouts.row_major(tensor_type.shape))]
    return node.results[0]


class Call:
    """An op whose cost is wanted. Its methods add primitives to the graph."""

    def __init__(self, op: ir.OpView, operands: list[Lazy], target: Target, nodes: list[Node]):
        self.op, self.operands, self.target = op, operands, target
        self.results = list(map(type_of, op.results))
        self._on_cpu = target.has_gpu and STREAM in op.attributes
        self._nodes = nodes

    def kernel(self, work: Work, inputs: Sequence[Lazy], *results: TensorType) -> list[Lazy]:
        return self._add(Kind.KERNEL, work, inputs, results)

    def elementwise(self, *inputs: Lazy, dtype: np.dtype | None = None) -> Lazy:
        shape = inputs[0].shape
        if any(x.shape not in (shape, ()) for x in inputs):
            shape = np.broadcast_shapes(*(x.shape for x in inputs))
        # Each kernel gets a broadcast of its own, so that a shared one stops no fusion.
        wide = [
            self.broadcast(x, shape) if x.shape != shape or x.node.kind is Kind.BROADCAST else x
            for x in inputs
        ]
        work = Work(math.prod(shape), reuses=range(len(wide)))
        return self._add(Kind.FUSABLE, work, wide, [TensorType(shape, dtype or inputs[0].dtype)])[0]

    def broadcast(self, x: Lazy, shape: Shape) -> Lazy:
        if x.node.kind is Kind.BROADCAST:
            x = x.node.inputs[0]
        strides = layouts.broadcast(x.shape, x.strides, shape)
        return self.view(x, TensorType(shape, x.dtype), strides, Kind.BROADCAST)

    def view(self, x: Lazy, result: TensorType, strides: Shape, kind: Kind = Kind.VIEW) -> Lazy:
        (view,) = self._add(kind, NO_WORK, [x], [result])
        view.strides = strides
        return view

    def copy(self, x: Lazy) -> Lazy:
        return self._add(Kind.COPY, Work(), [x], [x.type])[0]

    def in_order(self, x: Lazy) -> Lazy:
        return x if x.is_row_major else self.copy(x)

    def _add(
        self, kind: Kind, work: Work, inputs: Sequence[Lazy], results: Sequence[TensorType]
    ) -> list[Lazy]:
        node = Node(kind, list(inputs), work, (self.op,), self._on_cpu)
        node.results = [Lazy(node, *result, layouts.row_major(result.shape)) for result in results]
        self._nodes.append(node)
        return node.results


Rule = Callable[[Call], Work | Lazy | Sequence[Lazy]]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}


def costs(*names: str) -> Callable[[R], R]:
    """Registers what these ops cost, where the default of `primitives` is wrong.

    The rule returns the `Work` of one primitive, or builds several and returns the op's results.
    """

    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def primitives(call: Call) -> Sequence[Lazy]:
    """Adds an op to the graph. Without a rule it is one kernel, with a flop for each element."""
    name = call.op.name
    if name in RULES:
        made = RULES[name](call)
    elif SPECS[name].is_elementwise:
        made = call.elementwise(*call.operands, dtype=call.results[0].dtype)
    else:
        shapes = [x.shape for x in call.operands] + [x.shape for x in call.results]
        made = Work(max(map(math.prod, shapes), default=0))
    if isinstance(made, Work):
        return call.kernel(made, call.operands, *call.results)
    return [made] if isinstance(made, Lazy) else made
