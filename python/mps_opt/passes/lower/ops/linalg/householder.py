"""Factorisations by Householder reflections: QR, and Hessenberg and tridiagonal forms.

LAPACK returns the reflections, where MLX returns their product. `jnp.linalg.qr` only multiplies
them out, and becomes MLX's call. Any other use computes them a column at a time.
"""

from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from .....analysis.evaluate import compact, evaluate
from .....dialects import mlx
from .....dialects.array import Array
from .....dialects.hlo import splat_value
from .....errors import UnsupportedError
from .....ir import dtypes
from .....ir.ops import attr, producer, users
from .....ir.types import TensorType, type_of
from ...driver import lowered
from ..custom_calls import call_option
from . import matrices as mat
from .matrices import letter, lowers_lapack


class Reflection(NamedTuple):
    """I - tau v vᴴ, with v a column."""

    v: Array
    tau: Array

    def times(self, a: Array) -> Array:
        return a - self.tau * self.v * (mat.adjoint(self.v) @ a)

    def adjoint(self) -> "Reflection":
        return Reflection(self.v, mat.conjugate(self.tau))

    def on_the_right_of(self, a: Array) -> Array:
        return a - self.tau * (a @ self.v) * mat.adjoint(self.v)


def _column_norms(a: Array) -> Array:
    """Scaled, so that the squares neither overflow nor vanish."""
    sizes, axis = mlx.abs(a), [a.ndim - 2]
    peak = mlx.max(sizes, axis, keepdims=True)
    scaled = sizes / mlx.select(peak.equals(0), 1, peak)
    return peak * mlx.sqrt(mlx.sum(mlx.square(scaled), axis, keepdims=True))


def _annihilate(x: Array, j: Array) -> tuple[Reflection, Array]:
    """The reflection whose adjoint clears column `x` below row `j`, and `x` as LAPACK packs it."""
    rows = mat.row_numbers(x.shape[-2])
    alpha, norm = mat.row(x, j), _column_norms(mlx.select(rows >= j, x, 0))
    beta = mlx.where(mat.real(alpha) >= 0, -norm, norm).astype(x.dtype)
    is_real = mat.real(alpha).astype(x.dtype).equals(alpha)
    is_clear = mlx.all((rows <= j) | x.equals(0), [x.ndim - 2], keepdims=True) & is_real
    tail = mlx.where(is_clear, x, x / (alpha - beta))
    packed = mlx.where(rows > j, tail, mlx.where(rows.equals(j) & ~is_clear, beta, x))
    return Reflection(_unpacked(packed, j), mlx.select(is_clear, 0, (beta - alpha) / beta)), packed


def _unpacked(packed: Array, j: Array) -> Array:
    rows = mat.row_numbers(packed.shape[-2])
    return mlx.where(rows > j, packed, rows.equals(j).astype(packed.dtype))


def _with_tau(taus: Array, j: Array, reflection: Reflection) -> Array:
    tau = reflection.tau.reshape((*taus.shape[:-1], 1))
    return mlx.where(mat.column_numbers(taus.shape[-1]).equals(j), tau, taus)


def _with_column(a: Array, j: Array, packed: Array, later: Array) -> Array:
    """`a` with column `j` packed, and the columns after it taken from `later`."""
    columns = mat.column_numbers(a.shape[-1])
    return mlx.where(columns > j, later, mlx.where(columns.equals(j), packed, a))


def _qr_step(j: Array, a: Array, taus: Array) -> list[Array]:
    reflection, packed = _annihilate(mat.column(a, j), j)
    return [
        _with_column(a, j, packed, reflection.adjoint().times(a)),
        _with_tau(taus, j, reflection),
    ]


@lowers_lapack("geqrf")
def geqrf(op: ir.OpView, a: Array) -> list[Array]:
    taus = mlx.full(type_of(op.results[1]), 0)
    if mat.is_complex(a) or _reads_reflections(op):
        return mat.for_each_index(taus.shape[-1], [a, taus], _qr_step)
    _, r = mat.on_cpu(mlx.linalg_qr(a))
    return [_grown(r, a.ndim - 2, a.shape[-2]), taus]


@lowers_lapack("orgqr", "ungqr", empty_is_zero=False)
def orgqr(op: ir.OpView, packed: Array, taus: Array) -> list[Array]:
    if packed.size == 0:
        return [packed]
    if (factored := _factorisation_of(op)) is not None:
        source = factored.operands[0]
        a = lowered(source).broadcast_to(type_of(source).shape)
        # Further columns of zeros add reflections that do nothing.
        return mat.on_cpu(mlx.linalg_qr(_grown(a, a.ndim - 1, packed.shape[-1])))[:1]
    identity = mat.height(packed).equals(0).astype(packed.dtype).broadcast_to(packed.shape)
    return [_multiply(packed, taus, identity, adjoint=False)]


@lowers_lapack("ormqr", "unmqr", empty_is_zero=False)
def ormqr(op: ir.OpView, packed: Array, taus: Array, c: Array) -> list[Array]:
    adjoint = bool(call_option(op, "transpose"))
    if c.size == 0:
        return [c]
    if call_option(op, "left"):
        return [_multiply(packed, taus, c, adjoint=adjoint)]
    return [mat.adjoint(_multiply(packed, taus, mat.adjoint(c), adjoint=not adjoint))]


def _multiply(packed: Array, taus: Array, c: Array, *, adjoint: bool) -> Array:
    """Q @ c, or Qᴴ @ c, for the product Q of the reflections."""

    def step(j: Array, c: Array) -> list[Array]:
        tau = mat.as_column(mat.column(taus, j))
        reflection = Reflection(_unpacked(mat.column(packed, j), j), tau)
        return [(reflection.adjoint() if adjoint else reflection).times(c)]

    return mat.for_each_index(taus.shape[-1], [c], step, backwards=not adjoint)[0]


def _grown(a: Array, axis: int, size: int) -> Array:
    if a.shape[axis] >= size:
        return a
    shape = (*a.shape[:axis], size - a.shape[axis], *a.shape[axis + 1 :])
    return mlx.concatenate([a, mlx.full(TensorType(shape, a.dtype), 0)], axis)


def _is_corner(op: ir.OpView) -> bool:
    """Whether the op is a slice or a pad that leaves every matrix element where it was."""
    name = op.operation.name
    if name == "stablehlo.slice":
        moves = any(attr(op, "start_indices")) or set(attr(op, "strides")) != {1}
    elif name == "stablehlo.pad":
        moves = any(attr(op, "edge_padding_low")) or any(attr(op, "interior_padding"))
    else:
        return False
    return not moves and type_of(op.operands[0]).shape[:-2] == type_of(op.result).shape[:-2]


def is_part_of_plain_qr(op: ir.OpView) -> bool:
    """Whether it is one of the two calls that together become `mx.linalg.qr`."""
    if attr(op, "call_target_name") in ("lapack_sgeqrf_ffi", "lapack_dgeqrf_ffi"):
        return not _reads_reflections(op)
    return _factorisation_of(op) is not None


def _factorisation_of(op: ir.OpView) -> ir.OpView | None:
    """The real `geqrf` whose reflections, all of them, this op multiplies out."""
    if attr(op, "call_target_name") not in ("lapack_sorgqr_ffi", "lapack_dorgqr_ffi"):
        return None
    packed, taus = op.operands
    source = producer(taus, "stablehlo.custom_call")
    if source is None or not attr(source, "call_target_name").endswith("geqrf_ffi"):
        return None
    if (corner := producer(packed)) is not None and _is_corner(corner):
        packed = corner.operands[0]
    same_rows = type_of(packed).shape[:-1] == type_of(op.result).shape[:-1]
    whole = same_rows and [packed, taus] == list(source.results) and 0 not in type_of(taus).shape
    return source if whole else None


def _reads_reflections(op: ir.OpView) -> bool:
    """Whether a `geqrf` is used for more than its R, and the Q that `_factorisation_of` finds."""
    packed, taus = op.results
    pending = [packed]
    while pending:
        value = pending.pop()
        for user in users(value):
            if _is_corner(user):
                pending.append(user.result)
            elif _factorisation_of(user) is None and not _keeps_upper_triangle(user, value):
                return True
    return any(_factorisation_of(user) is None for user in users(taus))


def _keeps_upper_triangle(op: ir.OpView, value: ir.Value) -> bool:
    if op.operation.name != "stablehlo.select" or op.operands[1] == op.operands[2]:
        return False
    m, n = type_of(value).shape[-2:]
    mask = evaluate(op.operands[0], m * n)
    if mask is None:
        return False
    kept = compact(mask) if op.operands[1] == value else ~compact(mask)
    return not (kept & np.tri(m, n, -1, bool)).any()


@lowers_lapack("geqp3", empty_is_zero=False)
def geqp3(op: ir.OpView, a: Array, fixed: Array) -> list[Array]:
    if fixed.size and splat_value(op.operands[1]) != 0:
        raise UnsupportedError("a pivoted QR cannot hold columns in place; pass zeros for `jpvt`")
    *batch, m, n = a.shape
    rows, columns = mat.row_numbers(m), mat.column_numbers(n)

    def step(j: Array, a: Array, taus: Array, order: Array) -> list[Array]:
        norms = mlx.select(columns >= j, _column_norms(mlx.select(rows >= j, a, 0)), -1)
        best = mlx.argmax(norms.reshape((*batch, n)), len(batch)).astype(dtypes.I32)
        swap = mat.swapped(columns, j, mat.as_column(best))
        a = mlx.take_along_axis(a, swap.reshape((*batch, 1, n)), a.ndim - 1)
        return [*_qr_step(j, a, taus), mlx.take_along_axis(order, swap, len(batch))]

    state = [a, mlx.full(type_of(op.results[2]), 0), (columns + 1).broadcast_to(fixed.shape)]
    packed, taus, order = mat.for_each_index(min(m, n) if a.size else 0, state, step)
    return [packed, order, taus]


def _hessenberg(a: Array) -> list[Array]:
    """Clears below the first subdiagonal by a similarity: the packed result, and the taus."""

    def step(j: Array, a: Array, taus: Array) -> list[Array]:
        reflection, packed = _annihilate(mat.column(a, j), j + 1)
        similar = reflection.adjoint().times(reflection.on_the_right_of(a))
        return [_with_column(a, j, packed, similar), _with_tau(taus, j, reflection)]

    count = a.shape[-1] - 1
    taus = mlx.full(TensorType((*a.shape[:-2], count), a.dtype), 0)
    return mat.for_each_index(count, [a, taus], step)


@lowers_lapack("gehrd")
def gehrd(op: ir.OpView, a: Array) -> list[Array]:
    if (call_option(op, "low"), call_option(op, "high")) != (1, a.shape[-1]):
        raise UnsupportedError("only a whole matrix can be brought to Hessenberg form")
    return [*_hessenberg(a), mat.unused(op.results[2])]


@lowers_lapack("sytrd", "hetrd")
def sytrd(op: ir.OpView, a: Array) -> list[Array]:
    """From the upper triangle, LAPACK takes the same steps starting at the other corner."""
    is_lower = letter(op, "uplo") == "L"
    lower = a if is_lower else mat.flipped(a)
    packed, taus = _hessenberg(mat.hermitian_from_lower(lower))
    packed = mlx.where(mat.height(a) >= 0, packed, lower)
    vectors = [mat.real(mat.diagonal(packed)), mat.real(mat.diagonal(packed, below=1)), taus]
    if not is_lower:
        packed = mat.flipped(packed)
        vectors = [x.along(x.ndim - 1, slice(None, None, -1)) for x in vectors]
    return [packed, *vectors, mat.unused(op.results[4])]
