"""Symbolic sizes, which each function reads from the shapes of its arguments."""

import re
from collections import Counter
from collections.abc import Collection, Container

from jaxlib.mlir import ir

from ..ir import sizes
from ..ir.context import constraints_of
from ..ir.ops import body, operations
from ..ir.signatures import solve
from ..ir.symbolic import sizes_named_by, substitute, symbols_in
from ..ir.types import type_of
from .names import Names, identifier
from .printers import prints
from .scope import Scope
from .syntax import INDENT, atom, literal, string

_SIZE = '''
def _size(n, dtype):
    """`n` as a scalar. Were it not a view, `mx.compile` would build kernels for each `n`."""
    return mx.array([n], dtype).squeeze()
'''


@prints("mlx.size", helper=_SIZE)
def size(op: ir.OpView, *, value: int, dtype: object) -> str:
    return f"_size({value}, {literal(dtype)})"


def make_symbols_identifiers(
    module: ir.Module, taken: Container[str], parameters: Collection[str]
) -> None:
    """Renames the symbols that cannot be variables beside these names."""
    names, own = Names(taken), symbols_in(module)
    for name in ("model", "prepared", "self", *parameters):
        names.take(name)
    chosen = {name: names.take(identifier(name, "n")) for name in own}
    if list(chosen.values()) != own:
        substitute(module, {old: sizes.symbol(new) for old, new in chosen.items()})


def write_sizes(scope: Scope, function: ir.OpView, *, checks: bool) -> None:
    """Defines the symbols that the function names. With `checks`, it tests them all."""
    module = function.operation.parent
    arguments = list(body(function).arguments)
    shapes = [type_of(argument).shape for argument in arguments]
    solutions = solve(shapes)
    named = [size for op in operations(function) for size in sizes_named_by(op)]
    needed = set(sizes.symbols_of(*named) if not checks else symbols_in(module))
    for each in reversed(solutions):
        needed.update(sizes.symbols_of(each.rest) if each.symbol in needed else ())
    pending = [each for each in solutions if each.symbol in needed]

    def shape_of(number: int) -> str:
        return f"{atom(scope.terms[arguments[number]].code)}.shape"

    while pending:
        name, argument, axis, slope, rest = pending[0]
        if (slope, str(rest)) != (1, "0"):
            found = str((sizes.symbol("_") - rest) // slope)
            scope.write(f"{name} = {_with_extent(found, f'{shape_of(argument)}[{axis}]')}")
            pending.pop(0)
            continue
        plain = [x for x in pending if (x.slope, str(x.rest)) == (1, "0")]
        counts = Counter(x.argument for x in plain)
        if counts[argument] == 1:
            names = [x.symbol for x in plain if counts[x.argument] == 1]
            values = [f"{shape_of(x.argument)}[{x.axis}]" for x in plain if x.symbol in names]
        else:
            axes = {x.axis: x.symbol for x in plain if x.argument == argument}
            names = [axes.get(n, "_") for n in range(len(shapes[argument]))]
            values = [shape_of(argument)]
        scope.write(f"{', '.join(names)} = {', '.join(values)}")
        pending = [each for each in pending if each.symbol not in names]
    if not checks:
        return
    tests = {f"{name} >= 1": f"{name} >= 1" for name in symbols_in(module)}
    if len(tests) > 1:
        tests = dict.fromkeys([f"min({', '.join(symbols_in(module))}) >= 1"], "sizes of at least 1")
    tests |= {text: text for text in map(sizes.condition, constraints_of(module))}
    derived: dict[int, str] = {}
    for number, shape in enumerate(shapes):
        for axis, extent in enumerate(shape):
            if isinstance(extent, sizes.Size) and not str(extent).isidentifier():
                derived.setdefault(extent, f"{shape_of(number)}[{axis}] == {extent}")
    tests |= {text: text for text in derived.values()}
    for test, wanted in tests.items():
        scope.write(f"if not {test}:")
        scope.write(f"{INDENT}raise ValueError({string(f'this needs {wanted}')})")


def _with_extent(formula: str, extent: str) -> str:
    return re.sub(r"\b_\b", lambda _: extent, formula)
