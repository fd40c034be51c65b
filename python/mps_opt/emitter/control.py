"""Loops and branches."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from jaxlib.mlir import ir

from ..dialects.access import group_operands
from ..dialects.devices import STREAM
from ..ir import dtypes
from ..ir.ops import attr, blocks, body, producer, terminator
from ..ir.sizes import condition, proven
from ..ir.types import type_of
from ..passes.mlx.outline.partition import EVALUATE_EVERY
from .names import COUNTERS, name_for_type
from .scope import Expression, Scope, described
from .syntax import Code, atom

# Writes the ops of a block, and returns what it yields.
BlockWriter = Callable[[ir.Block], Sequence[ir.Value]]

# Metal caps the number of live buffers, so a long scan joins its rows as it goes.
ROWS_PER_CHUNK = 1024

ON_CPU = "with mx.stream(mx.cpu)"


def write_for(scope: Scope, op: ir.OpView, write_block: BlockWriter) -> None:
    inits, xs, count = group_operands(op, list(op.operands))
    steps, period, results = attr(op, "steps"), attr(op, EVALUATE_EVERY), list(op.results)
    arguments, is_chunked = (
        list(body(op).arguments),
        not proven(ROWS_PER_CHUNK - (0 if steps is None else steps)),
    )
    stream = ", stream=mx.cpu" * (STREAM in op.attributes)
    state = _enter_loop(scope, inits)
    lists = [scope.new_name("rows") for _ in results[len(inits) :]]
    for name in lists:
        scope.write(f"{name} = []")
    evaluated = state + [f"{name}[-{period}:]" for name in lists] if period else []
    is_counted = xs or (is_chunked and lists) or (evaluated and period > 1)
    counter = COUNTERS[scope.depth] if is_counted else "_"
    with _holding(scope, state), scope.region():
        limit = steps if count is None else f"{atom(*scope.read([count]))}.item()"
        with scope.indented(f"for {counter} in range({limit})"):
            _bind(scope, arguments, state)
            with scope.indented(ON_CPU) if stream and xs else contextlib.nullcontext():
                _read_rows(scope, arguments[len(inits) :], xs, counter)
                if stream:
                    scope.spill_all()
            yielded = _write_body(scope, body(op), state, write_block)
            for name, row in zip(lists, scope.read(yielded[len(inits) :]), strict=True):
                entry = f"mx.expand_dims({row}, 0{stream})" if is_chunked else row
                scope.write(f"{name}.append({entry})")
            _update(scope, state, yielded)
            if is_chunked and lists:
                with _every(scope, counter, ROWS_PER_CHUNK):
                    for chunk in (f"{name}[-{ROWS_PER_CHUNK}:]" for name in lists):
                        scope.write(f"{chunk} = [mx.concatenate({chunk}{stream})]")
            if evaluated:
                with _every(scope, counter, period):
                    scope.write(f"mx.async_eval({', '.join(evaluated)})")
    for name, result in zip(lists, results[len(inits) :], strict=True):
        join = "concatenate" if is_chunked else "stack"
        scope.write(f"{name} = mx.{join}({name}{stream})", described(type_of(result)))
    _bind(scope, results, state + lists)


def _read_rows(
    scope: Scope, rows: Sequence[ir.Value], xs: Sequence[ir.Value], counter: str
) -> None:
    for row, array in zip(rows, scope.read(xs), strict=True):
        # An integer index would copy the row; a slice is a view.
        scope.defer(row, Expression(Code(f"{atom(array)}[{counter} : {counter} + 1].squeeze(0)")))


def write_while(scope: Scope, op: ir.OpView, write_block: BlockWriter) -> None:
    condition, step = blocks(op)
    state = _enter_loop(scope, list(op.operands))
    with _holding(scope, state), scope.region(), scope.indented("while True"):
        header = len(scope.lines) - 1
        # The state outlives the condition, so the condition only borrows it.
        for argument, name in zip(condition.arguments, state, strict=True):
            scope.terms[argument] = Expression(Code(name))
        (go_on,) = scope.read(write_block(condition))
        if len(scope.lines) == header + 1:
            scope.rewrite_header(f"while {atom(go_on)}.item()")
        else:
            with scope.indented(f"if not {atom(go_on)}.item()"):
                scope.write("break")
        _bind(scope, step.arguments, state)
        _update(scope, state, _write_body(scope, step, state, write_block))
        if state:
            scope.write(f"mx.async_eval({', '.join(state)})")
    _bind(scope, op.results, state)


def write_switch(scope: Scope, op: ir.OpView, write_block: BlockWriter) -> None:
    branches, index = list(blocks(op)), op.operands[0]
    scope.spill_all(keep=index)
    scope.delete_dead()
    names = [scope.new_name(name_for_type(type_of(result))) for result in op.results]

    def write_branch(header: str, branch: ir.Block) -> None:
        with scope.indented(header):
            _update(scope, names, _write_body(scope, branch, names, write_block))

    with _holding(scope, names), scope.region():
        chosen = f"{atom(*scope.read([index]))}.item()"
        if len(branches) == 2:
            is_bool = type_of(index).dtype == dtypes.BOOL
            write_branch(f"if {chosen}" if is_bool else f"if {chosen} != 0", branches[1])
            write_branch("else", branches[0])
        else:
            # A long chain of `elif` would exhaust the stack of Python's compiler.
            with scope.indented(f"match {chosen}"):
                for number, branch in enumerate(branches):
                    write_branch(f"case {'_' if number == len(branches) - 1 else number}", branch)
    _bind(scope, op.results, names)


def write_if(scope: Scope, op: ir.OpView, write_block: BlockWriter) -> None:
    scope.spill_all()
    names = [scope.new_name(name_for_type(type_of(result))) for result in op.results]
    headers = f"if {condition(attr(op, 'margin'))}", "else"
    with _holding(scope, names), scope.region():
        for header, branch in zip(headers, blocks(op), strict=True):
            with scope.indented(header):
                _update(scope, names, _write_body(scope, branch, names, write_block))
    _bind(scope, op.results, names)


WRITERS = {
    "mlx.for": write_for,
    "mlx.if": write_if,
    "mlx.while": write_while,
    "mlx.switch": write_switch,
}


def _enter_loop(scope: Scope, inits: Sequence[ir.Value]) -> list[str]:
    scope.spill_all()
    state = list(map(scope.carry, inits))
    scope.delete_dead()
    return state


@contextlib.contextmanager
def _holding(scope: Scope, names: Sequence[str]) -> Iterator[None]:
    outer = scope.held
    scope.held = outer | set(names)
    yield
    scope.held = outer


def _bind(scope: Scope, values: Sequence[ir.Value], names: Sequence[str]) -> None:
    for value, name in zip(values, names, strict=False):
        scope.bind(value, name)


def _write_body(
    scope: Scope, block: ir.Block, names: Sequence[str], write_block: BlockWriter
) -> Sequence[ir.Value]:
    for value, name in zip(terminator(block).operands, names, strict=False):
        if (op := producer(value)) is not None and op.operation.block == block:
            scope.wanted.setdefault(value, name)
    return write_block(block)


def _update(scope: Scope, names: Sequence[str], yielded: Sequence[ir.Value]) -> None:
    """Assigns all at once, since one carried value may be another's next."""
    pairs = zip(names, scope.read(yielded[: len(names)]), strict=True)
    if changed := [(name, code) for name, code in pairs if name != code]:
        targets, codes = zip(*changed, strict=True)
        scope.write(f"{', '.join(targets)} = {', '.join(codes)}")
    scope.delete_dead()


def _every(scope: Scope, counter: str, period: int) -> contextlib.AbstractContextManager[None]:
    if period == 1:
        return contextlib.nullcontext()
    return scope.indented(f"if {counter} % {period} == {period - 1}")
