"""A kernel's first use on a device: it must build, agree with the plain calls, and be faster."""

import functools
import hashlib
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx

from ... import disk_cache
from ...errors import MpsOptError
from . import native
from .launchers import Arrays, Launch, Text

PASSED, SLOWER, FAILED = "passed", "slower", "failed"

_ROUNDS = 3
# One run of this length is measurement enough.
_LONG_SECONDS = 0.05
# As a share of an element's size plus the typical size, by the width of the float.
_TOLERANCE = {2: 4e-2, 4: 1e-3, 8: 1e-6}
# Where errors grow over steps, or a sum cancels: the share of the elements that may differ, and the
# share of the tolerance that is granted of the inputs' typical size.
_OUTLIERS, _OF_THE_INPUTS = 0.02, 1e-2

_verdicts: dict[str, str] = {}


class KernelWarning(RuntimeWarning):
    """A generated kernel has failed its trial, and the plain calls run in its place."""


class Terms(NamedTuple):
    # The plain calls, for this share of the lanes.
    reference: Launch
    share: float
    # `none` without floats, `grows` with sums or steps, and otherwise `small`.
    rounding: str


@functools.cache
def _device(language: str) -> str:
    if language == "cpu":
        return f"the CPU, with {native.compiler()}"
    info = mx.device_info(mx.gpu)
    return f"{info.get('device_name')} ({info.get('architecture')})"


def _key(text: Text) -> str:
    command = native.compiler() if text.language == "cpu" else None
    facts = text.digest, _device(text.language), command and native.identity(command), _version()
    return hashlib.sha256(repr(("trial", *facts)).encode()).hexdigest()


def _version() -> str:
    return mx.__version__  # type: ignore[attr-defined, no-any-return]


def verdict(text: Text) -> str | None:
    """What an earlier trial on this kind of device, with this MLX, has found."""
    if (key := _key(text)) not in _verdicts and (stored := disk_cache.read_bytes(key)):
        _verdicts[key] = stored.decode()
    return _verdicts.get(key)


def verdicts() -> dict[str, str]:
    """Those that this process has reached or read."""
    return dict(_verdicts)


def tried(
    text: Text, build: Callable[[], Launch], terms: Terms, arrays: Sequence[mx.array]
) -> Launch | None:
    """The kernel, if it has passed or now does."""
    if (known := verdict(text)) not in (None, PASSED):
        return None
    try:
        launch = build()
        if known:
            return launch
        mx.eval(results := launch(*arrays))
    except (MpsOptError, OSError, RuntimeError, ValueError) as error:
        _fail(text, f"it does not build or launch: {error}")
        return None
    # A fault of the plain calls is the program's, and is not caught.
    plain_seconds, expected = _timed(terms.reference, arrays)
    if difference := _difference(results, expected, terms.rounding, arrays):
        _fail(text, difference)
        return None
    del results, expected
    if plain_seconds < _LONG_SECONDS:
        plain_seconds = _best_seconds(terms.reference, arrays)
    is_faster = _best_seconds(launch, arrays) < plain_seconds / terms.share
    _record(text, PASSED if is_faster else SLOWER)
    return launch if is_faster else None


def _timed(function: Launch, arrays: Sequence[mx.array]) -> tuple[float, Arrays]:
    started = time.perf_counter()
    mx.eval(results := function(*arrays))
    return time.perf_counter() - started, results


def _best_seconds(function: Launch, arrays: Sequence[mx.array]) -> float:
    best = math.inf
    for _ in range(_ROUNDS):
        if (best := min(best, _timed(function, arrays)[0])) > _LONG_SECONDS:
            break
    return best


def _is_float(x: mx.array) -> bool:
    return mx.issubdtype(x.dtype, mx.floating)


def _typical(x: mx.array) -> float:
    """The mean size of the first elements, without infinities and fills such as -1e30."""
    size = mx.abs(x[tuple(slice(max(2, 4096 // n)) for n in x.shape)].reshape(-1)[:4096])
    return float(mx.where(size < 1e4, size, 0).astype(mx.float32).mean())


def _difference(
    results: Arrays, expected: Arrays, rounding: str, arrays: Sequence[mx.array]
) -> str | None:
    with mx.stream(mx.cpu):  # A GPU has no float64.
        grows = rounding == "grows"
        floor = (
            max([0.0, *(_typical(x) for x in arrays if grows and _is_float(x))]) * _OF_THE_INPUTS
        )
        for number, (whole, wanted) in enumerate(zip(results, expected, strict=True)):
            got = whole[tuple(map(slice, wanted.shape))] if wanted.ndim else whole
            if _is_float(got):
                relative = _TOLERANCE[min(x.itemsize for x in (got, *arrays) if _is_float(x))]
                absolute = relative * (_typical(wanted) + floor)
                same = mx.isclose(got, wanted, relative, absolute, equal_nan=True)
            else:
                same = got == wanted
            # A float that is rounded or compared may fall on either side.
            may_flip = grows or (rounding == "small" and not _is_float(got))
            if (wrong := same.size - int(same.sum())) > _OUTLIERS * same.size * may_flip:
                return f"{wrong} of {same.size} elements of result {number} differ from MLX's"
    return None


def _record(text: Text, found: str) -> None:
    _verdicts[_key(text)] = found
    disk_cache.write_bytes(_key(text), found.encode())


def _fail(text: Text, reason: str) -> None:
    _record(text, FAILED)
    facts = {"reason": reason, "device": _device(text.language), "mlx": _version()} | text._asdict()
    report = "".join(f"{name}: {value}\n" for name, value in facts.items())
    try:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="mps-opt-kernel-", suffix=".txt", delete=False
        ) as file:
            file.write(report)
        request = f"Please send {file.name}, which holds none of your arrays, with a bug report."
    except OSError:
        request = f"Please send this with a bug report:\n{report}"
    summary = f"a generated kernel failed its trial, so plain MLX calls run instead: {reason}"
    warnings.warn(f"{summary.splitlines()[0]}. {request}", KernelWarning, stacklevel=1)
