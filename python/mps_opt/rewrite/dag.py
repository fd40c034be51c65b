"""Matches and builds the DAG rewrites that are written in TableGen."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxlib.mlir import ir

from ..dialects import hlo
from ..dialects.hlo import Tensor
from ..ir.ops import attr, enum_attr, operands, producer
from ..ir.types import type_of
from .driver import Function, Producers


class Leaf(NamedTuple):
    """A value or an attribute. With a `test`, a value from one of `producers` that passes it."""

    binding: str
    test: str
    producers: tuple[str, ...]


class Op(NamedTuple):
    name: str
    binding: str
    commutative: bool
    operands: tuple[Any, ...]
    attributes: tuple[tuple[str, Any], ...]


class Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]


class Rule(NamedTuple):
    source: Op
    result: Leaf | Op | Call
    constraints: tuple[Call, ...]


Bindings = dict[str, Any]

# The ops that are not elementwise. Each takes the type of the matched op, then its arguments.
_BUILDERS: dict[str, Callable[..., Tensor]] = {
    "stablehlo.broadcast_in_dim": lambda like, x, dims: x.broadcast_in_dim(like.shape, dims),
    "stablehlo.compare": lambda like, x, y, direction: hlo.compare(x, direction, y),
    "stablehlo.convert": lambda like, x: x.astype(like.dtype),
    "stablehlo.reshape": lambda like, x: x.reshape(like.shape),
    "stablehlo.select": lambda like, c, x, y: hlo.create("select", x.type, [c, x, y]),
    "stablehlo.transpose": lambda like, x, order: x.transpose(order),
}


class Rewriter:
    """The function of a pattern that is a list of rules."""

    def __init__(self, rules: Sequence[Rule], natives: Mapping[str, Callable[..., Any]]) -> None:
        self._natives = natives
        # With each order of commutative operands written out, matching never backtracks.
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            for source in dict.fromkeys(_orderings(rule.source)):
                self._rules[source.name].append(rule._replace(source=source))

    def narrow(self, root: str, producers: Producers) -> Function | None:
        rules = [rule for rule in self._rules[root] if _may_match(rule.source, producers)]
        return functools.partial(self._apply, rules) if rules else None

    def __call__(self, op: ir.OpView) -> Tensor | None:
        return self._apply(self._rules[op.name], op)

    def _apply(self, rules: Sequence[Rule], op: ir.OpView) -> Tensor | None:
        for source, result, constraints in rules:
            bound: Bindings = {}
            if not self._match_op(source, op, bound):
                continue
            for constraint in constraints:
                if not self._build(constraint, bound, op):
                    break
            else:
                return self._build(result, bound, op)
        return None

    def _match_op(self, node: Op, op: ir.OpView, bound: Bindings) -> bool:
        for child, value in zip(node.operands, operands(op), strict=False):
            if isinstance(child, Op):
                source = producer(value, child.name)
                matches = source is not None and self._match_op(child, source, bound)
            else:
                passes = not child.test or self._natives[child.test](value)
                matches = passes and _bind(child, value, bound)
            if not matches:
                return False
        for name, wanted in node.attributes:
            found = attr(op, name)
            found = enum_attr(op, name) if isinstance(found, ir.Attribute) else found
            if not (found == wanted if isinstance(wanted, str) else _bind(wanted, found, bound)):
                return False
        return not node.binding or _bind(node, op.result, bound)

    def _build(self, node: Leaf | Op | Call | str, bound: Bindings, root: ir.OpView) -> Any:
        if isinstance(node, Leaf):
            found = bound[node.binding]
            return Tensor(found) if isinstance(found, ir.Value) else found
        if isinstance(node, str):
            return node
        if isinstance(node, Call):
            arguments = [self._build(child, bound, root) for child in node.arguments]
            return self._natives[node.function](*arguments)
        children = (*node.operands, *(child for _, child in node.attributes))
        arguments = [self._build(child, bound, root) for child in children]
        if node.name in _BUILDERS:
            return _BUILDERS[node.name](type_of(root.result), *arguments)
        return hlo.elementwise(node.name, *arguments)


def _bind(node: Leaf | Op, found: Any, bound: Bindings) -> bool:
    if node.binding in bound:
        return bool(bound[node.binding] == found)
    if node.binding:
        bound[node.binding] = found
    return True


def _orderings(node: Any) -> Iterator[Any]:
    if isinstance(node, Leaf):
        yield node
        return
    for children in itertools.product(*map(_orderings, node.operands)):
        yield node._replace(operands=children)
        if node.commutative:
            yield node._replace(operands=children[::-1])


def _may_match(source: Op, producers: Producers) -> bool:
    bound: Bindings = {}
    for node, name in zip(source.operands, producers, strict=True):
        allowed = (node.name,) if isinstance(node, Op) else node.producers or (name,)
        if name not in allowed or not _bind(node, name, bound):
            return False
    return True
