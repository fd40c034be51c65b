"""Runs generated kernels, and the plain calls where a kernel is not known to be better."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from ... import settings
from ..tiering import CannotTrace, is_tracing
from . import launchers, trial
from .launchers import Arrays, Launch, Text

# On a CPU, the plain calls run until they have taken about as long as a build does.
SECONDS_OF_A_BUILD = 0.4
# Unless one run of them is expected to take this long.
_SLOW_SECONDS = 0.05


def _listed(function: Callable[..., Any]) -> Launch:
    def call(*arrays: mx.array) -> Arrays:
        results = function(*arrays)
        return [results] if isinstance(results, mx.array) else list(results)

    return call


class Kernel:
    """What `_kernel` makes in emitted source. Without `rounding`, it has no trial."""

    def __init__(
        self,
        *,
        plain: Callable[..., Any],
        sample: Callable[..., Any] | None = None,
        share: float = 1.0,
        rounding: str | None = None,
        plain_seconds: float = 0.0,
        **text: Any,
    ) -> None:
        self.text, self._plain = Text(**text), _listed(plain)
        reference = _listed(sample or plain)
        self._terms = None if rounding is None else trial.Terms(reference, share, rounding)
        is_urgent = plain_seconds >= _SLOW_SECONDS
        self._heat = SECONDS_OF_A_BUILD * is_urgent
        self._run: Launch | None = None
        self._lock = threading.Lock()

    def __call__(self, *arrays: mx.array) -> mx.array | Arrays:
        results = (self._run or self._undecided)(*arrays)
        return results if len(results) > 1 else results[0]

    def _undecided(self, *arrays: mx.array) -> Arrays:
        text, is_forced = self.text, self._terms is None
        if not launchers.can_run(text, may_emulate=is_forced):
            self._run = self._plain
            return self._plain(*arrays)
        is_known = is_forced or trial.verdict(text) is not None
        if not (is_known and launchers.is_lazy(text)) and not _evaluated(arrays):
            return self._plain(*arrays)
        if not is_known and not launchers.is_lazy(text) and not self._is_hot():
            started = time.perf_counter()
            mx.eval(results := self._plain(*arrays))
            self._heat += time.perf_counter() - started
            return results
        with self._lock:
            if self._run is None:
                self._run = self._decided(arrays)
        return self._run(*arrays)

    def _is_hot(self) -> bool:
        policy = settings.compile_policy()
        return policy == "always" or (policy == "auto" and self._heat >= SECONDS_OF_A_BUILD)

    def _decided(self, arrays: Sequence[mx.array]) -> Launch:
        build = functools.partial(launchers.launcher, self.text)
        launch = (
            build() if self._terms is None else trial.tried(self.text, build, self._terms, arrays)
        )
        if launch is None:
            return self._plain
        if not launchers.is_lazy(self.text):
            launch = functools.partial(self._eagerly, launch)
        return _transformable(launch, self._plain) if arrays else launch

    def _eagerly(self, launch: Launch, *arrays: mx.array) -> Arrays:
        _leave_trace()
        try:
            return launch(*arrays)
        except ValueError:
            return self._plain(*arrays)  # The caller's own mx.compile or mx.vmap has no values.


def _leave_trace() -> None:
    if is_tracing():
        raise CannotTrace


def _evaluated(arrays: Sequence[mx.array]) -> bool:
    _leave_trace()
    try:
        mx.eval(arrays)
    except ValueError:
        return False
    return True


def _transformable(launch: Launch, plain: Launch) -> Launch:
    """MLX cannot see into a kernel, so its own transformations go through the plain calls."""

    def listed(given: Any) -> list[Any]:
        return list(given) if isinstance(given, list | tuple) else [given]

    function: Any = mx.custom_function(lambda *arrays: launch(*arrays))

    @function.vjp
    def _(primals: Any, cotangents: Any, outputs: Any) -> Any:
        return mx.vjp(plain, listed(primals), listed(cotangents))[1]

    @function.jvp
    def _(primals: Any, tangents: Any) -> Any:
        pairs = zip(listed(primals), listed(tangents), strict=True)
        return mx.jvp(
            plain, listed(primals), [mx.zeros_like(x) if t is None else t for x, t in pairs]
        )[1]

    @function.vmap
    def _(arrays: Any, axes: Any) -> Any:
        results = mx.vmap(plain, tuple(listed(axes)))(*listed(arrays))
        return results, [0] * len(results)

    return function  # type: ignore[no-any-return]
