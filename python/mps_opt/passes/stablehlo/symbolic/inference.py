"""Gives every dynamic dimension of a function a size, in terms of those of its arguments."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from jaxlib.mlir import ir

from ....errors import UnsupportedError
from ....ir import sizes
from ....ir.locations import describe
from ....ir.ops import attr, blocks, body, enum_attr, producer, terminator
from ....ir.sizes import Size, identical, proven
from ....ir.types import Shape
from .contents import Contents, settled

# Marks the value of one of JAX's dimension variables, whose name it holds.
NAMING = "mps.name_of_size"
# Takes the inference, the op and its operands' shapes. Gives one for all the results, or a list.
Rule = Callable[..., Any]


class _Learned(Exception):
    """More is known about the symbols, so the sizes that were worked out have simpler forms."""


class Inference:
    """Starts with a symbol for each dimension, and merges them as the program demands."""

    def __init__(
        self, function: ir.OpView, rule_of: Callable[[ir.OpView, str], Rule | None]
    ) -> None:
        self._function, self._rule_of = function, rule_of
        self._fresh = (f"_{number}" for number in itertools.count())
        self._arguments = {
            x: tuple(sizes.symbol(next(self._fresh)) if n is None else n for n in declared)
            for x in body(function).arguments
            if (declared := declared_shape(x)) is not None
        }
        # Each is at least 0.
        self.constraints: list[int] = []
        self.shapes: dict[ir.Value, Shape] = {}
        self.contents = Contents()
        # The values whose contents hold even where integers wrap around.
        self.exact: set[ir.Value] = set()

    def run(self) -> None:
        with sizes.given(lambda: self.constraints):
            self._until_settled()
            unnamed = [name for name in self.symbols if name.startswith("_")]
            names = (name for n in itertools.count() if (name := f"n{n}") not in self.symbols)
            if unnamed:
                self._replace({old: sizes.symbol(next(names)) for old in unnamed})
                self._until_settled()

    def _until_settled(self) -> None:
        while True:
            self.shapes, self.contents = dict(self._arguments), Contents()
            with contextlib.suppress(_Learned):
                self._visit_block(body(self._function))
                return

    @property
    def symbols(self) -> list[str]:
        return sizes.symbols_of(*(size for shape in self._arguments.values() for size in shape))

    # What the program demands of its sizes

    def require(self, margin: int) -> None:
        if not proven(margin) and not any(identical(margin, x) for x in self.constraints):
            if proven(-margin - 1):
                raise UnsupportedError(f"it needs {sizes.condition(margin)}, which never holds")
            self.constraints.append(margin)
            raise _Learned

    def equate(self, a: int, b: int) -> None:
        gap = a - b
        # The symbol to go is the newest that has no name.
        for name in sorted(sizes.symbols_of(gap), key=_age, reverse=True):
            line = sizes.linear_in(gap, name)
            if line and (value := sizes.exact_quotient(-line[1], line[0])) is not None:
                self._replace({name: value})
                raise _Learned
        for _, kind, operands in sizes.atoms_of(gap):
            if kind == "//" and not isinstance(operands[1], Size):
                self._divide_evenly(gap, *operands)
        self.require(gap)
        self.require(-gap)

    def _divide_evenly(self, gap: int, size: int, by: int) -> None:
        """If `gap` is a remainder, makes a symbol of its quotient."""
        for left_over in range(by) if by <= 1024 else [0]:
            is_remainder = any(identical(x, size % by - left_over) for x in (gap, -gap))
            for name in sizes.symbols_of(size) if is_remainder else ():
                if (line := sizes.linear_in(size, name)) and line[0] == 1:
                    # The quotient may be 0, and a symbol may not.
                    quotient = (
                        sizes.symbol(next(self._fresh)) + int(sizes.bounds(size // by)[0]) - 1
                    )
                    self._replace({name: by * quotient + left_over - line[1]})
                    raise _Learned

    def _replace(self, values: dict[str, int]) -> None:
        change = functools.partial(sizes.substituted, values=values)
        self._arguments = {x: tuple(map(change, shape)) for x, shape in self._arguments.items()}
        earlier = [*map(change, self.constraints), *(value - 1 for value in values.values())]
        self.constraints.clear()
        for margin in earlier:
            with contextlib.suppress(_Learned):
                self.require(margin)

    def _name(self, size: int, name: str) -> None:
        """JAX's variable of this name is `size`, and so is at least 1."""
        if name.isidentifier() and not name.startswith("_") and name not in self.symbols:
            for old in sizes.symbols_of(size):
                if old.startswith("_") and (line := sizes.linear_in(size, old)) and line[0] == 1:
                    self.require(size - 1)
                    self._replace({old: sizes.symbol(name) - line[1]})
                    raise _Learned

    def _assert(self, condition: ir.Value) -> None:
        op = producer(condition, "stablehlo.compare")
        sides = [self.contents.whole(x) for x in op.operands] if op else [None]
        direction = op and enum_attr(op, "comparison_direction")
        if direction == "EQ" and None not in sides:
            self.equate(*(side[0] for side in sides))  # type: ignore[index]
        elif op and direction in ("GE", "LE") and None not in sides:
            left, right = (self.known(x)[0] for x in op.operands)
            self.require(left - right if direction == "GE" else right - left)
        else:
            self.require(self.known(condition)[0] - 1)

    def known(self, value: ir.Value) -> tuple[int, ...]:
        if (elements := self.contents.whole(value)) is None:
            raise UnsupportedError("a shape depends on data, and not only on the arguments' shapes")
        return elements

    def same(self, *shapes: Shape) -> Shape:
        for shape in shapes[1:]:
            for a, b in zip(shapes[0], shape, strict=True):
                if not identical(a, b):
                    self.equate(a, b)
        return shapes[0]

    # The walk

    def _visit_block(self, block: ir.Block) -> None:
        for x in block.arguments:
            if x not in self.shapes:
                self._record(x, None)
        for op in block.operations:
            try:
                self._visit(op)
            except UnsupportedError as error:
                if error.location:
                    raise
                raise UnsupportedError(
                    f"{op.name}: {error.message}", describe(op.location)
                ) from None

    def _visit(self, op: ir.OpView) -> None:
        name = op.name.removeprefix("stablehlo.")
        if name == "custom_call":
            name = f"@{attr(op, 'call_target_name').removeprefix('stablehlo.')}"
        if name == "while":
            for block in blocks(op):
                for argument, value in zip(block.arguments, op.operands, strict=True):
                    self._record(argument, self.shapes.get(value))
                self._carry_sizes(op, block)
        for block in blocks(op):
            self._visit_block(block)
        if name == "@shape_assertion":
            self._assert(op.operands[0])
        elif name == f"@{NAMING}":
            self._name(self.known(op.operands[0])[0], attr(op, "backend_config"))
        elif name == "get_dimension_size":
            self.contents[op.result] = [self.shapes[op.operands[0]][attr(op, "dimension")]]
        found: Sequence[Shape | None] = [None] * len(op.results)
        is_needed = any(map(is_dynamic, (*op.operands, *op.results))) and len(op.results)
        if is_needed and (rule := self._rule_of(op, name)) is not None:
            inferred = rule(self, op, *map(self.shapes.get, op.operands))
            found = [inferred] * len(op.results) if isinstance(inferred, tuple) else inferred
        for result, shape in zip(op.results, found, strict=True):
            self._record(result, shape)
        self.contents.visit(op)

    def _carry_sizes(self, loop: ir.OpView, block: ir.Block) -> None:
        step = body(loop, 1)
        carried = zip(
            block.arguments, loop.operands, step.arguments, terminator(step).operands, strict=True
        )
        for argument, start, before, after in carried:
            if before == after and start in self.contents:
                self.contents[argument] = self.contents[start]

    def _record(self, value: ir.Value, shape: Shape | None) -> None:
        if (declared := declared_shape(value)) is None:
            if isinstance(value.type, ir.UnrankedTensorType):
                raise UnsupportedError("it has an array of unknown rank")
            return
        if shape is None and None in declared:
            raise UnsupportedError("it cannot have symbolic sizes")
        shape = declared if shape is None else tuple(map(settled, shape))
        fixed = tuple(found if n is None else n for n, found in zip(declared, shape, strict=True))
        self.shapes[value] = self.same(fixed, shape)
        for size in shape:
            self.require(size)


def _age(name: str) -> int:
    return int(name[1:]) if name.startswith("_") else -1


def declared_shape(value: ir.Value) -> tuple[Any, ...] | None:
    """With None for each dynamic dimension."""
    if not isinstance(declared := value.type, ir.RankedTensorType):
        return None
    return tuple(None if size < 0 else size for size in declared.shape)


def is_dynamic(value: ir.Value) -> bool:
    return isinstance(value.type, ir.ShapedType) and not value.type.has_static_shape
