"""--mlx-form-kernels: groups of MLX calls become generated kernels, where that pays."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Literal

from jaxlib.mlir import ir

from ....analysis.donation import donated_of
from ....analysis.fixed_arguments import is_fixed
from ....dialects.build import TO_ATTRIBUTE
from ....ir.ops import attr, blocks, body, functions
from ....ir.types import NotAStaticTensorError, Typed
from ....rewrite.driver import Decline, require
from ....rewrite.report import Remark, Report
from ....targets.cost import Cost, cost_of_body
from ....targets.records import Target
from ....targets.selection import lowered_target
from ...cleanup import clean_function
from ..outline.outline import Outliner
from ..weights import MOST_GROWTH
from .candidates import Candidate, erase_replaced
from .elementwise import ELEMENTWISE
from .graph import Body, Call
from .groups import Group, groups_of
from .policy import kernel_policy
from .program import Program, program_of
from .relevance import ops_that_matter
from .schedule import effort, schedule
from .texts import calls_in, print_ahead

# A GPU stops a kernel that runs for many seconds.
_MOST_SECONDS_IN_A_ROW = 1.0
# What a loop whose length depends on data is taken to run for.
_ASSUMED_STEPS = 16
# Under `always`, only a kernel that is this much slower than the plain calls is left out.
_MOST_SLOWDOWN, _NEGLIGIBLE_SECONDS = 4, 1e-3


def form_kernels(module: ir.Module, report: Report, *, generate: str) -> bool:
    target, policy = lowered_target(module), kernel_policy(module, generate)
    if target is None or policy == "never":
        return False
    former = _Former(module, target, report, is_forced=policy == "always")
    bodies = {attr(op, "function") for op in calls_in(module, "mlx.kernel")}
    runs = Counter(attr(op, "function") for op in calls_in(module, "mlx.call"))
    callers = {name: each for name, each in functions(module).items() if name not in bodies}
    for name, function in callers.items():
        for block in blocks(function):
            former.donated = set(donated_of(function, fewest_bytes=1))
            former.form(block, function, runs[name] or 1)
    for function in callers.values() if former.has_changed else ():
        clean_function(function)
    return former.has_changed


class _Former:
    def __init__(self, module: ir.Module, target: Target, report: Report, is_forced: bool) -> None:
        self._target, self._support, self._report = target, target.kernels, report
        self._is_forced, self._names = is_forced, Outliner(module)
        # The function and the attributes of each kernel.
        self._formed: dict[Hashable, tuple[ir.OpView, dict[str, ir.Attribute], str]] = {}
        self.has_changed = False
        self.donated: set[ir.Value] = set()

    def form(self, block: ir.Block, caller: ir.OpView, runs: int) -> None:
        """`runs` is how often the block runs in one call."""
        ops = list(block.operations)
        has_regions = any(len(op.regions) for op in ops)
        # Spares small programs the search, where a launch is no saving.
        if self._is_forced or not self._support.has_vectors or has_regions or _is_large(ops):
            has_weights = any(map(is_fixed, block.arguments))
            try:
                calls = Body(block, ops=ops if has_weights else ops_that_matter(ops))
            except NotAStaticTensorError:
                return
            groups, declined = groups_of(calls, self._support, _of_weights_alone(calls))
            for loop, reason in declined.items():
                self._remark("declined", reason, loop)
            self._replace(
                [Candidate(g) for g in groups if self._is_promising(g, runs)], caller, runs
            )
        for op in [op for op in block.operations if len(op.regions)] if has_regions else ():
            steps = 1 if op.name == "mlx.switch" else attr(op, "steps", _ASSUMED_STEPS)
            for inner in blocks(op):
                self.form(inner, caller, runs * steps)

    def _is_promising(self, group: Group, runs: int) -> bool:
        names = [call.name for call in group.members if call.name != "contiguous"]
        if self._is_forced or any(call.regions for call in group.members):
            return bool(names)
        is_one_map = len(names) == 1 and names[0] in ELEMENTWISE
        if is_one_map and any(x.value in self.donated for x in group.inputs):
            return False  # MLX's own call writes into that array, and a kernel into a new one.
        if self._support.has_vectors:
            plain = group.work / self._support.plain_flops_per_second
            plain += self._target.rates.seconds(launches=len(names))
            return plain > self._support.rates.launch_seconds
        return len(names) > 1

    def _replace(self, candidates: list[Candidate], caller: ir.OpView, runs: int) -> None:
        alike: dict[Hashable, list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            alike[candidate.key()].append(candidate)
        chosen = {}
        for key, equal in alike.items():
            try:
                if key not in self._formed:
                    self._formed[key] = self._define(equal[0], caller, runs * len(equal))
                chosen.update(dict.fromkeys(equal, self._formed[key]))
            except Decline as reason:
                if equal[0].group.is_loop:
                    self._remark("declined", str(reason), equal[0].group.root)
        # From the last, so that the inputs of each are still the values that were read.
        for candidate in filter(chosen.__contains__, reversed(candidates)):
            if self._report.is_at_limit():
                break
            function, attributes, summary = chosen[candidate]
            self._remark("fused", summary, candidate.group.root)
            self._report.hits["kernel"] += 1
            if self._report.rewrite_limit is not None:
                self._report.last_rewrite = "kernel", candidate.group.root.op.location
            candidate.replace(function, attributes)
            self.has_changed = True
        erase_replaced(chosen)

    def _remark(self, kind: Literal["fused", "declined"], message: str, call: Call) -> None:
        if self._report.explain:
            self._report.remarks.append(Remark(kind, "kernel", message, call.op.location))

    def _define(
        self, candidate: Candidate, caller: ir.OpView, runs: int
    ) -> tuple[ir.OpView, dict[str, ir.Attribute], str]:
        buffers = len(candidate.inputs) + len(candidate.outputs)
        require(buffers <= self._support.most_buffers, f"it would have {buffers} buffers")
        function = candidate.define("kernel", caller)
        try:
            plain = cost_of_body(function, self._target)
            program, figures = self._judge(candidate, function, plain, runs)
        except Decline:
            function.erase()
            raise
        name = function.attributes["sym_name"] = ir.StringAttr.get(self._names.new_name("kernel"))
        print_ahead(function, candidate.lanes, program, self._target, plain)
        attributes = {key: TO_ATTRIBUTE["int"](min(n, 1 << 62)) for key, n in figures.items()}
        attributes |= {"function": name, "lanes": TO_ATTRIBUTE["int_lists"](candidate.lanes)}
        if plain.open_loops:
            attributes["has_open_loop"] = TO_ATTRIBUTE["bool"](True)
        kinds = {loop.kind for loop in program.loops}
        kind = "a loop" if "steps" in kinds else "a reduction" if "reduce" in kinds else "a map"
        lanes = math.prod(program.lanes.values())
        return function, attributes, f"{kind} over {lanes:,} lanes, for {plain.launches:,} launches"

    def _judge(
        self, candidate: Candidate, function: ir.OpView, plain: Cost, runs: int
    ) -> tuple[Program, dict[str, int]]:
        support, reads = self._support, candidate.group.inputs
        read = sum(
            min(x.size, sum(reads[x].values()) if x in reads else x.size) * x.dtype.itemsize
            for x in candidate.inputs
        )
        moved = read + sum(x.nbytes for x in candidate.outputs)
        before = plain.seconds + candidate.group.work / support.plain_flops_per_second
        steps = _ASSUMED_STEPS if plain.open_loops else 1

        def check(seconds: float) -> None:
            if self._is_forced:
                pays = seconds <= _MOST_SLOWDOWN * before + _NEGLIGIBLE_SECONDS
            else:
                saving = (before - seconds) * steps + support.rates.launch_seconds * (steps - 1)
                # On a CPU, a launch of ours interrupts MLX's queue, so each must pay by itself.
                pays = saving * (1 if support.has_vectors else runs) >= support.least_saving
            require(pays, "the cost model expects no gain")

        check(support.seconds(flops=0, depth=0, bytes=moved))
        program = program_of(Body(body(function)), candidate.lanes)
        plan = schedule(program, support)
        flops, depth = effort(program, plan, support)
        if not support.has_vectors:
            threads = math.prod(program.lanes.values()) * plan.team
            require(threads < (1 << 31) - 1024, "a grid cannot hold its threads")
            is_brief = depth * support.step_seconds <= _MOST_SECONDS_IN_A_ROW
            require(is_brief, "one thread would run for too long")
        check(support.seconds(flops=flops, depth=depth, bytes=moved))
        return program, {"flops": flops, "depth": depth, "bytes": read}


def _is_large(ops: list[ir.OpView]) -> bool:
    return any(Typed(x).size >= 1 << 12 for op in ops for x in op.results)


def _of_weights_alone(calls: Body) -> set[Call]:
    """What --mlx-prepare-weights will do once, and no kernel should do in every call."""
    sources = {x: x.nbytes for x in calls.arguments if is_fixed(x.value)}
    found = set()
    for call in calls.calls if sources else ():
        others = [x for x in call.operands if x.call is None or x.call.name != "array"]
        if others and not call.regions and len(call.results) == 1 and sources.keys() >= set(others):
            (result,), size = call.results, sum(sources[x] for x in others)
            if result.size > 1 and result.nbytes <= MOST_GROWTH * size:
                sources[result] = min(result.nbytes, size)
                found.add(call)
    return found
