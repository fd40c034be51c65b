"""What the linear algebra lowerings share. A matrix is the last two axes of an array."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jaxlib.mlir import ir

from .....dialects import mlx
from .....dialects.array import Array
from .....dialects.devices import put_on_cpu
from .....errors import UnsupportedError
from .....ir import dtypes
from .....ir.ops import attr
from .....ir.sizes import is_symbolic
from .....ir.types import type_of
from ..custom_calls import call_option, lowers_custom_call

Results = TypeVar("Results", Array, list[Array])
Routine = Callable[..., Sequence[Array]]

_PRECISIONS = {"s": dtypes.F32, "d": dtypes.F64, "c": dtypes.C64}


def lowers_lapack(*routines: str, empty_is_zero: bool = True) -> Callable[[Routine], Routine]:
    """Registers a lowering of LAPACK routines, such as `potrf`, in every precision."""

    def register(function: Routine) -> Routine:
        @functools.wraps(function)
        def lowering(op: ir.OpView, *operands: Array) -> Sequence[Array]:
            _check_call(op, len(operands) == len(inspect.signature(function).parameters) - 1)
            precision = _PRECISIONS[attr(op, "call_target_name")[len("lapack_")]]
            _check_call(op, operands[0].dtype == precision and max(x.ndim for x in operands) >= 2)
            if empty_is_zero and any(x.size == 0 for x in operands):
                return [unused(result) for result in op.results]
            results = function(op, *operands)
            _check_call(op, len(results) == len(op.results))
            for x, (shape, dtype) in zip(results, map(type_of, op.results), strict=True):
                _check_call(op, x.dtype == dtype and x.shape in (shape, ()))
            return results

        targets = [f"lapack_{prefix}{name}_ffi" for name in routines for prefix in _PRECISIONS]
        lowers_custom_call(*targets)(lowering)
        return function

    return register


def _check_call(op: ir.OpView, holds: bool) -> None:
    if not holds:
        raise UnsupportedError(f"@{attr(op, 'call_target_name')} is not called as JAX calls it")


def letter(op: ir.OpView, name: str) -> str:
    """One of LAPACK's options that is a character, such as `uplo`."""
    code = call_option(op, name)
    _check_call(op, isinstance(code, int) and code in range(ord("A"), ord("Z") + 1))
    return chr(code)


def unused(result: ir.Value) -> Array:
    """Zeros for a result that is scratch space, or that the options did not ask for."""
    return mlx.constant(0, type_of(result).dtype)


def on_cpu(results: Results) -> Results:
    """Puts the op that made `results` on MLX's CPU stream."""
    first: Any = results if isinstance(results, Array) else results[0]
    put_on_cpu(first.value.owner)
    return results


def is_complex(x: Array) -> bool:
    return x.dtype == dtypes.C64


def conjugate(x: Array) -> Array:
    return mlx.conjugate(x) if is_complex(x) else x


def real(x: Array) -> Array:
    return mlx.real(x) if is_complex(x) else x


def transposed(a: Array) -> Array:
    return a.transpose([*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])


def adjoint(a: Array) -> Array:
    return conjugate(transposed(a))


def submatrix(a: Array, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
    return a.along(a.ndim - 2, rows).along(a.ndim - 1, columns)


def flipped(a: Array) -> Array:
    """Both axes reversed, which turns an upper triangle into a lower one."""
    return submatrix(a, slice(None, None, -1), slice(None, None, -1))


def row_numbers(count: int) -> Array:
    return mlx.arange(count, dtypes.I32).reshape((count, 1))


def column_numbers(count: int) -> Array:
    return mlx.arange(count, dtypes.I32)


def height(a: Array) -> Array:
    """How far each element is below the diagonal."""
    return row_numbers(a.shape[-2]) - column_numbers(a.shape[-1])


def diagonal(a: Array, below: int = 0) -> Array:
    *batch, m, n = a.shape
    start, count = below * n, min(m - below, n)
    if is_symbolic([n]):  # The step of a slice must be a number.
        places = mlx.arange(count, dtypes.I32) * (n + 1) + start
        return mlx.take(a.reshape((*batch, m * n)), places, len(batch))
    taken = slice(start, start + count * (n + 1), n + 1)
    return a.reshape((*batch, m * n)).along(len(batch), taken)


def hermitian_from_lower(a: Array) -> Array:
    mirrored = mlx.where(height(a) > 0, a, adjoint(a))
    if not is_complex(a):
        return mirrored
    return mlx.where(height(a).equals(0), mlx.real(a).astype(a.dtype), mirrored)


def is_finite(x: Array) -> Array:
    if is_complex(x):
        return mlx.isfinite(mlx.real(x)) & mlx.isfinite(mlx.imag(x))
    return mlx.isfinite(x)


def as_column(vector: Array) -> Array:
    return vector.reshape((*vector.shape, 1))


def per_matrix(flags: Array) -> Array:
    return flags.reshape((*flags.shape, 1, 1))


def row(a: Array, j: Array) -> Array:
    return mlx.take(a, j, a.ndim - 2)


def column(a: Array, j: Array) -> Array:
    return mlx.take(a, j, a.ndim - 1)


def first_failure(failed: Array) -> Array:
    """LAPACK's `info`: the first true position of the last axis, counted from 1, or else 0."""
    axis = failed.ndim - 1
    position = mlx.argmax(failed, axis).astype(dtypes.I32) + 1
    return mlx.select(mlx.any(failed, [axis]), position, 0)


def for_each_index(
    count: int,
    state: Sequence[Array],
    step: Callable[..., Sequence[Array]],
    *,
    backwards: bool = False,
) -> list[Array]:
    """Runs `step(j, *state)` for each j below `count`. `j` has shape (1,), so keeps an axis."""
    if count == 0:
        return list(state)
    indices = row_numbers(count)[:: -1 if backwards else 1]
    return mlx.for_loop(count, state, lambda *values: step(values[-1], *values[:-1]), [indices])


def swapped(numbers: Array, first: Array, second: Array) -> Array:
    """Row or column numbers, with two of them exchanged."""
    return mlx.where(
        numbers.equals(first), second, mlx.where(numbers.equals(second), first, numbers)
    )
