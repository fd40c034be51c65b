"""--mlx-insert-probes: has the program report to the profiler after each line of its source."""

import itertools
import json
from typing import NamedTuple

from jaxlib.mlir import ir

from ...dialects.access import SEGMENT_SIZES, SPECS
from ...dialects.build import TO_ATTRIBUTE
from ...ir.ops import attr, blocks, body, entry_function, operations, users
from ...ir.scopes import line_of, scopes_of
from ...rewrite.report import Report
from ...targets.cost import cost_of_ops
from ...targets.records import Target
from ...targets.selection import lowered_target
from .outline.outline import CONSTANT, escaping, uses_in

# The callback numbers from here on are probes.
FIRST_PROBE = 1 << 20

_SITE = "mlx.probe"
_CONTROL_FLOW = ("mlx.for", "mlx.if", "mlx.switch", "mlx.while")
_WAITS_FOR = {
    "mlx.for": "the number of steps of a loop",
    "mlx.host_call": "a region that XLA runs",
    "mlx.host_callback": "a callback",
    "mlx.switch": "the condition of a branch",
    "mlx.while": "the condition of a while loop",
}


class Site(NamedTuple):
    """What a probe follows: the ops of one line in one scope, and their counted cost."""

    scopes: tuple[str, ...]
    line: str
    launches: int
    bytes: int
    waits: int
    # What the host waits for, if it does.
    reason: str
    # The arguments that nothing reads from here on, counted from the last, which is -1.
    finished: tuple[int, ...]


def insert_probes(module: ir.Module, report: Report) -> None:
    target = lowered_target(module)
    assert target is not None
    _Prober(target).block(body(entry_function(module)), is_entry=True)


def probed_sites(module: ir.Module) -> dict[int, Site]:
    """By the number of each probe's callback."""
    probes = (op for op in operations(module.operation) if _SITE in op.attributes)
    sites = {attr(op, "index"): Site(*json.loads(attr(op, _SITE))) for op in probes}
    return {index: site._replace(scopes=tuple(site.scopes)) for index, site in sites.items()}


class _Prober:
    def __init__(self, target: Target) -> None:
        self._target, self._numbers = target, itertools.count(FIRST_PROBE)

    def block(self, block: ir.Block, *, is_entry: bool = False, waiter: ir.OpView = None) -> None:
        stretches, end = _stretches(block), block.operations[len(block.operations) - 1]
        last_readers = {
            use.value: number
            for number, ops in enumerate([*stretches, [end]])
            for use in uses_in(ops)
        }
        arguments = list(block.arguments) if is_entry else []
        for number, ops in enumerate(stretches):
            finished = [
                n - len(arguments) for n, x in enumerate(arguments) if last_readers.get(x) == number
            ]
            self._probe(ops, tuple(finished))
        if waiter is not None:
            with ir.InsertionPoint(end), waiter.location:
                self._insert([], waiter, (0, 0, 1), _WAITS_FOR[waiter.name], ())

    def _probe(self, ops: list[ir.OpView], finished: tuple[int, ...]) -> None:
        last = ops[-1]
        if last.name in _CONTROL_FLOW:
            is_counted = last.name == "mlx.for" and attr(last, "steps") is None
            figures = 0, 0, int(is_counted or last.name == "mlx.switch")
            for index, inner in enumerate(blocks(last)):
                self.block(inner, waiter=last if (last.name, index) == ("mlx.while", 0) else None)
        else:
            cost = cost_of_ops(ops, self._target)
            figures = cost.launches, cost.bytes, cost.waits
        reason = _WAITS_FOR.get(last.name, "a call that only the CPU can make") * bool(figures[2])
        with ir.InsertionPoint.after(last), last.location:
            self._insert(escaping(ops), last, figures, reason, finished)

    def _insert(
        self,
        values: list[ir.Value],
        op: ir.OpView,
        figures: tuple[int, int, int],
        reason: str,
        finished: tuple[int, ...],
    ) -> None:
        site = Site(scopes_of(op.location), line_of(op.location), *figures, reason, finished)
        attributes = {
            "index": TO_ATTRIBUTE["int"](next(self._numbers)),
            SEGMENT_SIZES: ir.DenseI32ArrayAttr.get([len(values), 0]),
            _SITE: ir.StringAttr.get(json.dumps(site)),
        }
        ir.Operation.create("mlx.host_callback", [], values, attributes)


def _stretches(block: ir.Block) -> list[list[ir.OpView]]:
    """Runs of ops from one place. What MLX would fuse into a later op is first moved to it."""
    ops = [op for op in list(block.operations)[:-1] if op.name != CONSTANT]
    places: dict[ir.OpView, object] = {}
    for op in reversed(ops):
        spec, readers = SPECS[op.name], {user for value in op.results for user in users(value)}
        places[op] = scopes_of(op.location), line_of(op.location)
        if not spec.pure or len(op.regions):
            places[op] = object()
        elif len(readers) == 1 and (reader := readers.pop()) in places:
            is_fused = spec.is_elementwise and SPECS[reader.name].is_elementwise
            if (is_fused or spec.is_view) and isinstance(places[reader], tuple):
                places[op] = places[reader]
                op.move_before(reader)
    ordered = [op for op in block.operations if op in places]
    return [list(run) for _, run in itertools.groupby(ordered, places.get)]
