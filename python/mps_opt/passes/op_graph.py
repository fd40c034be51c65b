"""--view-op-graph: the module as a Graphviz picture."""

import itertools
import json
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..dialects.hlo import combiner
from ..errors import MpsOptError
from ..ir.constants import CONSTANT_OPS
from ..ir.ops import attr, blocks, functions, is_public, users
from ..ir.scopes import line_of, scopes_of
from ..rewrite.report import Report

_SHORTEST_LAYER, _PERIODS_TRIED = 3, 64
# Their regions are drawn. Any other region is a formula on scalars.
_CONTROL_FLOW = ("case", "for", "if", "switch", "while")
_FUSED = ("mps.", "mlx.addmm", "mlx.fast.", "mlx.kernel", "mlx.nn.", "mlx.quantized", "mlx.vjp.")
_STYLES = {
    "fused": 'fillcolor="#ffd699", color="#b36b00", penwidth=2',
    "host": 'fillcolor="#f5c6c6"',
    "op": 'fillcolor="#eef2f7"',
    "value": 'shape=plaintext, style="", fontcolor="#33557f"',
}


class Repeat(NamedTuple):
    start: int
    length: int
    times: int


def view_op_graph(module: ir.Module, report: Report, *, file: str, fold_layers: bool) -> bool:
    text = _Picture(fold_layers).of(module)
    if not file:
        print(text, file=sys.stderr)
        return False
    try:
        Path(file).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise MpsOptError(f"cannot write {file}: {error.strerror}") from None
    return False


class _Picture:
    def __init__(self, fold_layers: bool) -> None:
        self._folds = fold_layers
        self._lines: list[str] = []
        self._edges: dict[tuple[str, str], str] = {}
        self._nodes: dict[ir.Value, str] = {}
        # Arguments are drawn where they are first read, and those of later layers never.
        self._arguments: dict[ir.Value, str] = {}
        self._numbers = itertools.count()

    def of(self, module: ir.Module) -> str:
        for name, function in functions(module).items():
            self._open(f"@{name}", 'color="#999999"')
            for block in blocks(function):
                self._block(block, "arg", is_named=is_public(function))
            self._lines.append("}")
        head = [
            "digraph G {",
            'graph [fontname="Helvetica", fontsize=12, labeljust=l, ranksep=0.25, nodesep=0.2];',
            'node [fontname="Helvetica", fontsize=10, height=0.3];',
            'node [shape=box, style="rounded,filled"];',
            'edge [fontname="Helvetica", fontsize=9, color="#666666", arrowsize=0.6];',
        ]
        edges = [f"{a} -> {b} [{style}];" for (a, b), style in self._edges.items()]
        return "\n".join([*head, *self._lines, *edges, "}"])

    def _open(self, label: str, style: str) -> None:
        self._lines.append(f"subgraph cluster_{next(self._numbers)} {{")
        self._lines.append(f"graph [label={_quoted(label)}, {style}];")

    def _node(self, label: str, kind: str, tooltip: str = "") -> str:
        name = f"n{next(self._numbers)}"
        self._lines.append(
            f"{name} [label={_quoted(label)}, tooltip={_quoted(tooltip)}, {_STYLES[kind]}];"
        )
        return name

    def _block(self, block: ir.Block, noun: str, *, is_named: bool = False) -> str | None:
        """Gives the node of the block's last op."""
        for number, argument in enumerate(block.arguments):
            named = getattr(argument.location, "name_str", "") if is_named else ""
            self._arguments[argument] = f"{named or f'{noun} {number}'}\n{_type(argument)}"
        ops = [op for op in block.operations if op.name not in (*CONSTANT_OPS, "mlx.array")]
        done, last = 0, None
        ops, repeats = _folded(ops) if self._folds else (ops, [])
        for repeat in repeats:
            for op in ops[done : repeat.start]:
                self._op(op)
            done = repeat.start + repeat.length * repeat.times
            self._layers(ops[repeat.start : done], repeat)
        for op in ops[done:]:
            last = self._op(op)
        return last

    def _layers(self, ops: Sequence[ir.OpView], repeat: Repeat) -> None:
        style = 'style="rounded,filled", fillcolor="#f4faf4", color="#2e7d32", fontcolor="#2e7d32"'
        self._open(f"{repeat.times} times", style)
        drawn = [self._op(op) for op in ops[: repeat.length]]
        self._lines.append("}")
        for number, op in enumerate(ops[repeat.length :]):
            node = drawn[number % repeat.length]
            for source in filter(None, map(self._nodes.get, op.operands)):
                onward = 'style=dashed, color="#2e7d32", constraint=false'
                self._edges.setdefault((source, node), onward if source in drawn else "")
            self._nodes.update(dict.fromkeys(op.results, node))

    def _op(self, op: ir.OpView) -> str:
        sources = [node for value in op.operands if (node := self._source(value))]
        ends = []
        if op.name.rpartition(".")[2] in _CONTROL_FLOW:
            for number, block in enumerate(blocks(op)):
                self._open(_region_label(op, number), 'style=dashed, color="#777777"')
                ends.append(self._block(block, "carried"))
                self._lines.append("}")
        label = "\n".join([_title(op), *map(_type, list(op.results)[:4])])
        tooltip = " ".join(["/".join(scopes_of(op.location)), line_of(op.location)]).strip()
        node = self._node(label, _kind(op.name), tooltip)
        self._edges.update({(source, node): "" for source in sources})
        self._edges.update({(end, node): "style=dotted" for end in ends if end})
        self._nodes.update(dict.fromkeys(op.results, node))
        return node

    def _source(self, value: ir.Value) -> str | None:
        if value in self._arguments:
            self._nodes[value] = self._node(self._arguments.pop(value), "value")
        return self._nodes.get(value)


def _kind(name: str) -> str:
    if name in ("mps.host", "mlx.host_call", "mlx.host_callback"):
        return "host"
    return "fused" if name.startswith(_FUSED) else "op"


def _title(op: ir.OpView) -> str:
    detail = attr(op, "call_target_name") or attr(op, "callee") or attr(op, "function")
    detail = detail and f"@{detail}"
    if detail is None and len(op.regions) == 1 and len(op.regions[0].blocks):
        detail = combiner(op)
    return op.name.removeprefix("stablehlo.") + (f" {detail}" if detail else "")


def _region_label(op: ir.OpView, number: int) -> str:
    if op.name.endswith("while"):
        return ("while", "do")[number]
    return f"{attr(op, 'steps', 'counted')} steps" if op.name == "mlx.for" else f"branch {number}"


def _type(value: ir.Value) -> str:
    return str(value.type).removeprefix("tensor<").removesuffix(">")[:60]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _folded(ops: list[ir.OpView]) -> tuple[list[ir.OpView], list[Repeat]]:
    """The ops in the order that folds best, and their repeats.

    What all layers share, such as a mask, is computed amid the first, which then looks different.
    """
    repeats, shared = _repeats(ops), set[ir.OpView]()
    for start, length, times in repeats:
        layers = [ops[start + n * length :][:length] for n in range(times)]
        reads = Counter(x for layer in layers for x in {x for op in layer for x in op.operands})
        for op in reversed(ops[:start]):
            if any(reads[y] > 1 or shared.intersection(users(y)) for y in op.results):
                shared.add(op)
    hoisted = sorted(ops, key=lambda op: op not in shared)
    choices = [(ops, repeats), (hoisted, _repeats(hoisted) if shared else [])]
    return max(choices, key=lambda choice: sum(map(_saving, choice[1])))


def _saving(repeat: Repeat) -> int:
    return (repeat.times - 1) * repeat.length


def _repeats(ops: Sequence[ir.OpView]) -> list[Repeat]:
    """The runs of like layers, in order. The one that saves the most ops is chosen first."""
    numbers: dict[Hashable, int] = {}
    kinds = np.array([numbers.setdefault(_signature(op), len(numbers)) for op in ops], int)
    found, pending = [], [(0, len(ops) - 1)]
    while pending:
        start, stop = pending.pop()
        candidates = (
            _longest_run(kinds, start, stop, period) for period in _periods(kinds[start:stop])
        )
        wired = [_as_wired(ops, repeat) for repeat in candidates if repeat.times > 1]
        best = max(wired, key=_saving, default=None)
        if best is not None and best.times > 1:
            found.append(best)
            pending += [(start, best.start), (best.start + best.length * best.times, stop)]
    return sorted(found)


def _signature(op: ir.OpView) -> Hashable:
    # A slice of stacked weights starts somewhere else in each layer.
    own = [str(op.attributes[key]) for key in op.attributes] if op.name.startswith("mps.") else []
    inner = [each.name for block in blocks(op) for each in block.operations]
    return op.name, *(value.type for value in op.results), *own, *inner


def _periods(kinds: np.ndarray) -> list[int]:
    """The commonest distances between two ops of one kind."""
    latest: dict[int, int] = {}
    distances: Counter[int] = Counter()
    for place, kind in enumerate(kinds.tolist()):
        if place - latest.get(kind, place) >= _SHORTEST_LAYER:
            distances[place - latest[kind]] += 1
        latest[kind] = place
    return [distance for distance, _ in distances.most_common(_PERIODS_TRIED)]


def _longest_run(kinds: np.ndarray, start: int, stop: int, period: int) -> Repeat:
    differs = kinds[start : stop - period] != kinds[start + period : stop]
    breaks = np.flatnonzero(np.r_[True, differs, True])
    longest = int(np.diff(breaks).argmax())
    equal = int(breaks[longest + 1] - breaks[longest]) - 1
    return Repeat(start + int(breaks[longest]), period, equal // period + 1)


def _as_wired(ops: Sequence[ir.OpView], repeat: Repeat) -> Repeat:
    """As many of the layers as have their ops connected like the first one's."""

    def wiring(number: int) -> list[list[tuple[int, int] | None]]:
        layer = ops[repeat.start + number * repeat.length :][: repeat.length]
        places = {y: (n, i) for n, op in enumerate(layer) for i, y in enumerate(op.results)}
        return [list(map(places.get, op.operands)) for op in layer]

    first = wiring(0)
    times = next((n for n in range(1, repeat.times) if wiring(n) != first), repeat.times)
    return repeat._replace(times=times)
