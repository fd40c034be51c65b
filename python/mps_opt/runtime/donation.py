"""Takes a donated array's buffer from its handle, so that MLX may write a result there.

MLX reuses a buffer that no handle holds. `np.asarray(x)` shares the buffer, but holds only the very
handle `x`, so emptying that handle would leave the NumPy array on memory that is reused or freed.
"""

import contextlib
import functools
import gc
import sys
import time
import weakref
from collections.abc import Container, Iterator, Sequence
from typing import Any, NoReturn

import mlx.core as mx

from ..errors import DonatedError
from .arrays import no_value
from .threads import are_traced

_READABLE = frozenset({"__class__", "dtype", "itemsize", "nbytes", "ndim", "shape", "size"})
_KEPT_METHODS = frozenset(
    {"__doc__", "__hash__", "__init__", "__module__", "__new__", "__release_buffer__"}
)
# What a memoryview holds in place of the object that it views.
_EXPORT = type(gc.get_referents(memoryview(b""))[0])
# The views of each array that a running call has been given for good, by the array's id.
_offered: dict[int, Container[int]] = {}


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise DonatedError("the array was donated to an earlier call")


class Donated(mx.array):
    """What a donated handle becomes. As in JAX, only its type can still be read."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return super().__getattribute__(name) if name in _READABLE else _refuse()

    def __repr__(self) -> str:
        return f"<donated array of {self.dtype}{list(self.shape)}>"

    __str__ = __repr__


for _name in vars(mx.array).keys() - vars(Donated).keys() - _KEPT_METHODS:
    if _name.startswith("__"):
        setattr(Donated, _name, _refuse)


def viewed_among(leaves: list[Any], positions: Sequence[int]) -> Container[int]:
    """The ids of those `leaves` of a pytree that must keep their buffers."""
    if sys.version_info >= (3, 12):
        return _viewed_earlier()
    # A leaf is held by its tree, by the list and by this call. A view would be a fourth.
    shared = [leaves[i] for i in positions if sys.getrefcount(leaves[i]) > 3]
    return _heap_search(shared) if shared else ()


def release(arrays: Sequence[mx.array], viewed: Container[int] = ()) -> None:
    """Call it before the results are evaluated."""
    for array in arrays:
        if type(array) is Donated:
            continue
        if id(array) not in viewed:
            with mx.stream(mx.cpu) if array.dtype == mx.float64 else contextlib.nullcontext():
                array[...] = no_value().astype(array.dtype)
        array.__class__ = Donated


@contextlib.contextmanager
def offering(arrays: Sequence[mx.array], viewed: Container[int]) -> Iterator[None]:
    """A program that waits for the device would copy these, were they released only after it."""
    _offered.update((id(array), viewed) for array in arrays)
    try:
        yield
    finally:
        for array in arrays:
            _offered.pop(id(array), None)


def take_over(array: mx.array) -> mx.array:
    handle = mx.array.__copy__(array)
    if id(array) in _offered:
        release([array], _offered[id(array)])
    return handle


def wait(arrays: list[mx.array]) -> None:
    """`mx.eval` may return before the finished ops have let go of their buffers."""
    if not are_traced(arrays):
        mx.async_eval(arrays)
        mx.synchronize()


@functools.cache
def _viewed_earlier() -> Container[int]:
    """From now on each view gets a handle of its own, which MLX counts like any other."""
    export = vars(mx.array)["__buffer__"]
    setattr(mx.array, "__buffer__", lambda self, flags: export(self.__copy__(), flags))  # noqa: B010
    return weakref.WeakValueDictionary({id(x): x for x in _viewed_through(gc.get_objects())})


def _viewed_through(objects: Sequence[Any]) -> list[mx.array]:
    viewed = gc.get_referents(*[each for each in objects if type(each) is _EXPORT])
    return [each for each in viewed if isinstance(each, mx.array)]


class _HeapSearch:
    """Python 3.11 has no `__buffer__`, so views are looked for, in about 10 ms a call.

    Beyond a small share of the time, small arrays are taken to be viewed, and so are copied.
    """

    SHARE_OF_TIME, FREE_SECONDS, LARGE_BYTES = 0.02, 1.0, 256 << 20

    def __init__(self) -> None:
        self._paid_until = 0.0

    def __call__(self, arrays: Sequence[mx.array]) -> set[int]:
        started = time.monotonic()
        debt = (self._paid_until - started) * self.SHARE_OF_TIME
        if debt > self.FREE_SECONDS and sum(x.nbytes for x in arrays) < self.LARGE_BYTES:
            return set(map(id, arrays))
        viewed = _viewed_through(gc.get_referrers(*arrays) if len(arrays) < 4 else gc.get_objects())
        spent = time.monotonic() - started
        self._paid_until = max(self._paid_until, started) + spent / self.SHARE_OF_TIME
        return set(map(id, viewed))


_heap_search = _HeapSearch()
