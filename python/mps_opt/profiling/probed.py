"""A program compiled again, with a probe after each line."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

from .. import compiler
from ..dialects.access import SPECS
from ..ir.ops import body, entry_function, operations
from ..passes.mlx.probes import FIRST_PROBE, Site, probed_sites
from ..runtime import donation
from ..runtime.arrays import to_mlx, view_as_numpy
from ..runtime.callbacks import Probe
from ..runtime.executable import Executable, Origin
from ..targets.cost import cost_of
from .caches import caches_of
from .records import Place, Row

# Of one run. A long loop has more, which are added up and not drawn.
_MAX_VISITS = 5000
_HAVE_NO_EFFECT = (
    "mlx.call",
    "mlx.for",
    "mlx.host_call",
    "mlx.if",
    "mlx.switch",
    "mlx.while",
    "mlx.yield",
)


class Visit(NamedTuple):
    site: Site
    started: float
    row: Row


class Probed:
    def __init__(self, origin: Origin, donated: Sequence[bool]) -> None:
        source, options, host = origin
        with compiler.compiler_lock:
            plain = compiler.load(source, entry=options.entry)
            compiler.select_entry(plain)
            probing = options._replace(profile=True)
            compiler.run_pipeline(plain, probing, "mlx", fixed=host.fixed_arguments())
            self.caches = caches_of(plain)
            self.names = [_name_of(x) for x in body(entry_function(plain)).arguments]
            # A program with effects must not run a second time.
            self.may_repeat = not host.callbacks and all(
                not op.name.startswith("mlx.") or SPECS[op.name].pure or op.name in _HAVE_NO_EFFECT
                for op in operations(plain.operation)
            )
            probed = compiler.load(plain)
            compiler.run_pipeline(plain, options, after="mlx", fixed=host.fixed_arguments())
            self.cost = cost_of(plain, donated)
            artifact = compiler.print_lowered(probed, probing, host.fixed_arguments())
            sites = probed_sites(probed)
        callbacks = {n: host.callbacks[n] for n in artifact.callback_sites if n < FIRST_PROBE}
        if artifact.host_programs and not isinstance(host.callbacks, dict):
            callbacks = dict(enumerate(host.callbacks))
        callbacks |= {n: Probe(functools.partial(self._visit, site)) for n, site in sites.items()}
        self._executable = Executable(artifact, host._replace(callbacks=callbacks))
        self._given_up: dict[int, mx.array] = {}
        self.visits: list[Visit] = []
        self.rows: dict[Place, Row] = {}
        self.waits: dict[Site, int] = {}

    def run(
        self, arrays: Sequence[mx.array], donated: Collection[int] = ()
    ) -> list[mx.array] | None:
        """Fills `visits`, `rows` and `waits`. It uses up copies of the `donated` arrays."""
        arrays = [_copy(x) if n in donated else x for n, x in enumerate(arrays)]
        self._given_up = {n - len(arrays): arrays[n] for n in donated}
        self.visits, self.rows, self.waits = [], defaultdict(Row), defaultdict(int)
        self._overhead = _seconds_of_a_wait()
        self._restart()
        return self._executable.run_lazily(tuple(arrays))

    def _restart(self) -> None:
        mx.reset_peak_memory()
        self._held, self._started = mx.get_active_memory(), time.perf_counter()

    def _visit(self, site: Site, arrays: Sequence[mx.array]) -> None:
        donation.release([self._given_up[n] for n in site.finished if n in self._given_up])
        mx.eval(arrays)
        seconds = max(time.perf_counter() - self._started - self._overhead * bool(arrays), 0)
        memory = max(mx.get_peak_memory() - self._held, 0)
        row = Row(seconds, site.launches, site.bytes, site.waits, memory)
        self.rows[site.scopes, site.line].add(row)
        if site.waits:
            self.waits[site._replace(finished=())] += site.waits
        if len(self.visits) < _MAX_VISITS:
            self.visits.append(Visit(site, self._started, row))
        self._restart()


def _name_of(argument: Any) -> str:
    return getattr(argument.location, "name_str", "")


def _copy(array: mx.array) -> mx.array:
    return to_mlx(view_as_numpy(array))


def _seconds_of_a_wait() -> float:
    """What a probe costs by itself: one trip to the device and back."""
    x = mx.array([0.0])
    return min(_timed(lambda: mx.eval(x.reshape(()))) for _ in range(8))


def _timed(action: Callable[[], None]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
