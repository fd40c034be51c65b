"""Watches calls and compilations, and notes what a user would want to change."""

import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx

from ..errors import MpsOptError
from ..runtime import threads
from ..runtime.arrays import view_as_numpy
from ..runtime.executable import Executable
from ..runtime.watching import Arguments
from . import perfetto, table
from .probed import Probed
from .records import Finding, Program, Records, Span

# How many calls of each program are also measured line by line.
PROBED_CALLS = 3
# Smaller copies are not worth a word.
_LEAST_CACHE_BYTES, _LARGE_BYTES = 4 << 10, 1 << 20
_MAX_SPANS, _COMPARED_COMPILATIONS = 200_000, 64


@dataclass
class _State:
    program: Program
    probed: Probed | None = None
    probed_calls: int = 0


class Profile(Records):
    """`programs` and `findings` hold what its text shows."""

    def __init__(self) -> None:
        super().__init__()
        self._states: weakref.WeakKeyDictionary[Executable, _State] = weakref.WeakKeyDictionary()
        self._compilations: dict[Hashable, list[Arguments]] = defaultdict(list)
        # MLX has one counter of memory, and a probed program one set of rows.
        self._lock = threading.RLock()

    def __str__(self) -> str:
        return table.text_of(self)

    __repr__ = __str__

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """In Chrome's format, which https://ui.perfetto.dev opens."""
        try:
            Path(path).write_text(perfetto.text_of(self), encoding="utf-8")
        except OSError as error:
            raise MpsOptError(f"cannot write {path}: {error.strerror}") from None

    def watch(
        self,
        executable: Executable,
        donated: Collection[int] = (),
        names: Sequence[str] = (),
        moved: Collection[int] = (),
    ) -> "_Call":
        return _Call(self, executable, donated, names, moved)

    def compiled(
        self,
        name: str,
        identity: Hashable,
        arguments: Arguments,
        started: float,
        earlier: Sequence[Arguments] = (),
    ) -> None:
        seconds, history = time.perf_counter() - started, self._compilations[identity]
        details: dict[str, object] = {}
        if latest_first := [*earlier, *history][::-1]:
            nearest = min(latest_first, key=lambda x: len(_changed(x.values, arguments.values)))
            details["cause"] = cause = _cause(nearest, arguments)
            self.findings[Finding("recompilation", name, cause)] += 1
        history[:] = *history[-_COMPARED_COMPILATIONS:], arguments
        self.note(Span("compilations", name, started, seconds, details))

    def note(self, span: Span) -> None:
        if len(self.spans) < _MAX_SPANS:
            self.spans.append(span)

    def state_of(self, executable: Executable, donated: Collection[int]) -> _State:
        if executable not in self._states:
            state = self._states[executable] = _State(Program(executable.name))
            self.programs.append(state.program)
            if executable.origin is None:
                state.program.excuse = (
                    "it has symbolic shapes, or is a large module compiled before the profile began"
                )
            else:
                marks = [n in donated for n in range(len(executable.arguments))]
                state.probed = Probed(executable.origin, marks)
                state.program.cost = state.probed.cost
        return self._states[executable]


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]


def _cause(before: Arguments, after: Arguments) -> str:
    old, new = before.values, after.values
    said = [
        f"{name} was {old.get(name, 'absent')} and is {new.get(name, 'absent')}"
        for name in _changed(old, new)
    ] or [f"{name} has changed" for name in _changed(before.others or {}, after.others or {})]
    if said:
        return "; ".join(said[:3]) + f"; and {len(said) - 3} more" * (len(said) > 3)
    if after.others is None:
        return "the arrays are as before, so a static argument has changed or the function is new"
    return "the arguments are as before, so the function is new to jit or had left its cache"


class _Call:
    def __init__(
        self,
        profile: Profile,
        executable: Executable,
        donated: Collection[int],
        names: Sequence[str],
        moved: Collection[int],
    ) -> None:
        self._profile, self._executable = profile, executable
        self._donated, self._names, self._moved = donated, names, moved
        self._state: _State | None = None

    def run(self, arrays: tuple[mx.array, ...]) -> list[mx.array] | None:
        run = self._executable.run_lazily
        if not self._executable.accepts(arrays) or threads.are_traced(list(arrays)):
            return run(arrays)
        mx.eval(arrays)
        with self._profile._lock:
            state = self._state = self._profile.state_of(self._executable, self._donated)
            probed, self._sizes = state.probed, [x.nbytes for x in arrays]
            self._is_probed = probed is not None and state.probed_calls < PROBED_CALLS
            if probed is not None and self._is_probed and probed.may_repeat:
                # The first run builds kernels, which is not what the user wants to know.
                for _ in range(1 + (state.probed_calls == 0)):
                    probed.run(arrays, self._donated)
                self._keep_rows(state, probed)
        self._caches = [
            cache
            for cache in (probed.caches if probed else ())
            if -cache.argument <= len(arrays) and self._sizes[cache.argument] >= _LEAST_CACHE_BYTES
        ]
        self._addresses = {number: _address(arrays[number]) for number in self._donated}
        mx.synchronize()  # Finished ops let go of their buffers a moment later.
        mx.reset_peak_memory()
        self._held, self._started = mx.get_active_memory(), time.perf_counter()
        if probed is None or not self._is_probed:
            return run(arrays)
        results = probed.run(arrays)
        self._keep_rows(state, probed)
        return results

    def _keep_rows(self, state: _State, probed: Probed) -> None:
        state.probed_calls += 1
        self._is_probed &= not probed.may_repeat
        program = state.program
        for place, row in probed.rows.items():
            best = program.rows.get(place, row)
            program.rows[place] = row if row.seconds < best.seconds else best
        if state.probed_calls == 1:
            for site, count in probed.waits.items():
                message = f"the host waits {_times(count)} in each call for {site.reason}"
                self._found("wait", message, site.line)
        for span in perfetto.spans_of(program.name, probed.visits):
            self._profile.note(span)

    def finish(self, results: list[mx.array]) -> None:
        if self._state is None:
            return
        mx.eval(results)
        seconds, program = time.perf_counter() - self._started, self._state.program
        memory = max(mx.get_peak_memory() - self._held, 0)
        program.seconds.append(seconds)
        program.memory = max(program.memory, memory)
        self._profile.note(Span("calls", program.name, self._started, seconds, {"memory": memory}))
        for number in self._moved:
            if self._sizes[number] >= _LARGE_BYTES:
                advice = "is copied to MLX; if it stays the same, move it once with mps_opt.to_mlx"
                self._found("transfer", f"{self._named(number)} {advice}")
        if not self._is_probed:  # Probes hold on to what they follow.
            copied = self._find_copied_caches(results)
            self._find_held_buffers(results, copied)

    def _find_copied_caches(self, results: list[mx.array]) -> set[int]:
        copied = set()
        for cache in self._caches:
            number = cache.argument % len(self._sizes)
            if number not in self._donated:
                reason = "it is not donated" if number not in self._moved else "it is no MLX array"
            elif not cache.obstacle and _address(results[cache.result]) == self._addresses[number]:
                continue
            else:
                obstacle = cache.obstacle or "a view holds it or the program reads its old value"
                reason = f"it is donated, but {obstacle}"
            message = f"{self._named(number)} is copied whole to update a part: {reason}"
            self._found("copy", message, cache.line)
            copied.add(number)
        return copied

    def _find_held_buffers(self, results: list[mx.array], known: set[int]) -> None:
        """MLX does not say who holds a buffer, but its memory in use shows that somebody does."""
        sizes = {n: self._sizes[n] for n in self._donated}
        if not (suspects := [n for n in sizes if sizes[n] >= _LARGE_BYTES and n not in known]):
            return
        mx.synchronize()
        freed = sum(size for n, size in sizes.items() if n not in known)
        kept = mx.get_active_memory() - (self._held - freed + sum(y.nbytes for y in results))
        reused = set(map(_address, results))
        held = [n for n in suspects if self._addresses[n] not in reused and sizes[n] <= 1.1 * kept]
        if held:
            named = " or ".join(map(self._named, held[:3])) + " or another" * (len(held) > 3)
            advice = "a NumPy view or a slice holds its buffer, so the result needs a new one"
            self._found("copy", f"{named} is donated, but {advice}")

    def _named(self, number: int) -> str:
        assert self._state is not None
        known = self._names or (self._state.probed.names if self._state.probed else ())
        name = known[number - len(self._sizes)] if known else ""
        return f"{name or f'argument {number}'} ({table.size(self._sizes[number])})"

    def _found(self, kind: Any, message: str, line: str = "") -> None:
        self._profile.findings[Finding(kind, self._executable.name, message, line)] += 1


def _address(array: mx.array) -> int:
    """Through a handle of its own, which is gone before MLX decides whether to reuse the buffer."""
    return view_as_numpy(array.__copy__()).ctypes.data


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
