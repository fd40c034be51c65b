"""PyTorch's spellings of a layer norm, of erf and of a query that sees no key."""

import functools
import math
from collections.abc import Callable

import numpy as np
from jaxlib.mlir import ir
from numpy.polynomial import Polynomial

from ....analysis.arithmetic import COMPOSITE
from ....dialects import hlo
from ....dialects.hlo import Tensor, splat_value
from ....ir import dtypes
from ....ir.ops import attr, enum_attr, name_of, producer, users
from ....ir.types import type_of
from ....matching.axes import Dim, among, arrange, new_dims
from ....matching.view import FUSED_DTYPES, Term, feeds_only
from ....rewrite.driver import require

_MAX_DEGREE, _MAX_OPS = 16, 64
_ERF_TOLERANCE = 8 * float(np.finfo(np.float32).eps)
_ARITHMETIC: dict[str, Callable[..., Polynomial]] = {
    "stablehlo.add": lambda a, b: a + b,
    "stablehlo.fma": lambda a, b, c: a * b + c,
    "stablehlo.multiply": lambda a, b: a * b,
    "stablehlo.negate": lambda a: -a,
    "stablehlo.subtract": lambda a, b: a - b,
}


def batch_norm_of_rows(op: ir.OpView) -> list[Tensor] | None:
    (x, scale, offset), axis = map(Tensor, op.operands), attr(op, "feature_index")
    if x.dtype not in FUSED_DTYPES or not x.size or x.ndim == axis + 1:
        return None
    require(math.prod(x.shape[:axis]) == 1, "it is a batch norm")
    column = [x.shape[axis], 1]
    rows = x.reshape([column[0], math.prod(x.shape[axis + 1 :])]).astype(dtypes.F32)

    def mean_of(y: Tensor) -> Tensor:
        return hlo.reduce("add", y, [1], 0, keepdims=True) / rows.shape[1]

    mean = mean_of(rows)
    centred = rows - mean
    variance = mean_of(centred * centred)
    y = centred * hlo.elementwise("rsqrt", variance + attr(op, "epsilon"))
    if splat_value(scale.value) != 1:
        y *= scale.reshape(column).astype(dtypes.F32)
    if splat_value(offset.value) != 0:
        y += offset.reshape(column).astype(dtypes.F32)
    results = y.reshape(x.shape), mean.reshape(scale.shape), variance.reshape(scale.shape)
    return [result.astype(x.dtype) for result in results]


def rational_erf(op: ir.OpView) -> Tensor | None:
    if type_of(op.result).dtype != dtypes.F32:
        return None
    if op.name == "stablehlo.clamp":
        erf, bound = _clamped(op.result) or (None, 0)
        return Tensor(erf) if bound >= 1 and erf and producer(erf, "chlo.erf") else None
    if _clamped(_some_variable(op.operands[1])) is None:  # Far cheaper than multiplying out.
        return None
    known: dict[ir.Value, Polynomial | None] = {}
    variables: list[ir.Value] = []
    over, under = (_polynomial(value, known, variables) for value in op.operands)
    if over is None or under is None or len(variables) != 1 or under.degree() < 2:
        return None
    if (clamped := _clamped(variables[0])) is None:
        return None
    x, bound = clamped
    require(_is_erf(tuple(over.coef), tuple(under.coef), bound), "the quotient is not close to erf")
    return hlo.elementwise("chlo.erf", Tensor(x))


def _some_variable(value: ir.Value) -> ir.Value:
    for _ in range(_MAX_OPS):
        if name_of(value.owner) in _ARITHMETIC:
            value = max(value.owner.operands, key=lambda x: splat_value(x) is None)
        else:
            break
    return value


def _polynomial(
    value: ir.Value, known: dict[ir.Value, Polynomial | None], variables: list[ir.Value]
) -> Polynomial | None:
    """`value` in terms of the first value that is neither a number nor made by arithmetic."""
    if value not in known:
        known[value], name = None, name_of(value.owner)
        if (number := splat_value(value)) is not None:
            known[value] = Polynomial([float(number)])
        elif name not in _ARITHMETIC:
            variables.append(value)
            known[value] = Polynomial([0.0, 1.0]) if len(variables) == 1 else None
        elif len(known) < _MAX_OPS:
            parts = []
            for operand in value.owner.operands:
                if (part := _polynomial(operand, known, variables)) is None:
                    return None
                parts.append(part)
            with np.errstate(all="ignore"):
                made = _ARITHMETIC[name](*parts)
            known[value] = made if made.degree() <= _MAX_DEGREE else None
    return known[value]


def _clamped(value: ir.Value) -> tuple[ir.Value, float] | None:
    """x and c, if `value` is x clamped to [-c, c]."""
    bounds: dict[str, np.generic | None] = {}
    if (clamp := producer(value, "stablehlo.clamp")) is not None:
        low, value, high = clamp.operands
        bounds = {"stablehlo.maximum": splat_value(low), "stablehlo.minimum": splat_value(high)}
    while len(bounds) < 2:
        step = producer(value, "stablehlo.maximum", "stablehlo.minimum")
        if step is None or step.name in bounds:
            return None
        limit, value = sorted(step.operands, key=lambda x: splat_value(x) is None)
        bounds[step.name] = splat_value(limit)
    low, high = bounds["stablehlo.maximum"], bounds["stablehlo.minimum"]
    if low is None or high is None or not 0 < float(high) == -float(low) < math.inf:  # type: ignore[arg-type]
        return None
    return value, float(high)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=16)
def _is_erf(over: tuple[float, ...], under: tuple[float, ...], bound: float) -> bool:
    """With an even divisor of one sign the quotient is smooth, so a grid bounds its error."""
    is_smooth = under[0] != 0 and all(c * under[0] >= 0 for c in under) and not any(under[1::2])
    if not is_smooth or any(over[::2]) or bound > 8:
        return False
    x = np.r_[np.geomspace(1e-30, 1e-3, 256), np.linspace(1e-3, 8, 8192)]
    inside = np.minimum(x, bound)
    got, want = Polynomial(over)(inside) / Polynomial(under)(inside), COMPOSITE["erf"](x)
    return bool((np.abs(got - want) <= _ERF_TOLERANCE * want).all())


def masked_row_test(op: ir.OpView) -> Tensor | None:
    """all(scores == -inf) or any(scores != -inf), along the keys."""
    if len(op.results) != 1 or (kind := hlo.combiner(op)) not in ("and", "or"):
        return None
    tested, is_negated = op.operands[0], kind == "or"
    while (negation := producer(tested, "stablehlo.not")) is not None:
        tested, is_negated = negation.operands[0], not is_negated
    test = producer(tested, "stablehlo.compare")
    if test is None or enum_attr(test, "comparison_direction") != ("NE" if is_negated else "EQ"):
        return None
    scores, limit = sorted(test.operands, key=lambda x: splat_value(x) is not None)
    if splat_value(limit) != -math.inf or splat_value(op.operands[1]) != (kind == "and"):
        return None
    if type_of(scores).dtype == dtypes.F64 and (widened := producer(scores, "stablehlo.convert")):
        scores = widened.operands[0]
    if type_of(scores).dtype not in FUSED_DTYPES or 0 in type_of(scores).shape:
        return None
    dims, reduced = new_dims(type_of(scores).shape), attr(op, "dimensions")
    if (path := _path_to_dot(Term(scores, dims))) is None:
        return None
    require(all(term.dtype != dtypes.F16 for term in path), "the scores are float16")
    require(feeds_only(path[-1].value, op), "the scores are needed elsewhere")
    keys = [axis for index in reduced for axis in dims[index]]
    q, k, features = path[-1].dot_operands()
    if among(q.axes, keys):
        q, k = k, q
    sums_selected = any(term.name == "select" for term in path)
    if among(q.axes, keys) or not features or not keys or not set(keys) <= set(k.axes):
        return None
    require(_is_attended_to(k.value), "the scores are not those of a fused attention")

    kept = [dim for index, dim in enumerate(dims) if index not in reduced]
    is_hidden = hlo.compare(_without_dot(path, list(dims)), "EQ", -math.inf)
    is_dead = hlo.reduce("and", is_hidden, reduced, True)
    # A select discards a NaN among the scores, and a sum keeps it.
    for x, summed in [] if sums_selected else [(q, features), (k, (*keys, *features))]:
        is_dead &= _is_finite(x, summed, kept)
    is_dead = is_dead.broadcast_to(type_of(op.result).shape)
    return is_dead if kind == "and" else ~is_dead


def _path_to_dot(term: Term, depth: int = 6) -> list[Term] | None:
    """From `term` through sums, selects and positive factors, to the one dot that it holds."""
    if term.name == "dot_general":
        return [term]
    if depth == 0 or term.name not in ("add", "subtract", "multiply", "divide", "select"):
        return None
    args = term.args[1:] if term.name == "select" else term.args
    paths = [_path_to_dot(arg, depth - 1) for arg in args]
    if paths.count(None) != 1 or (term.name in ("subtract", "divide") and paths[0] is None):
        return None
    factor = args[paths.index(None)].scalar
    if term.name in ("multiply", "divide") and not (factor and 0 < factor < math.inf):
        return None
    return [term, *next(filter(None, paths))]


def _is_attended_to(value: ir.Value, depth: int = 6) -> bool:
    """In any other product, an infinite factor may be meant."""
    return depth > 0 and any(
        user.name == "mps.fused_attention"
        or (
            user.name != "stablehlo.dot_general"
            and any(_is_attended_to(result, depth - 1) for result in user.results)
        )
        for user in users(value)
    )


def _without_dot(path: list[Term], dims: list[Dim]) -> Tensor:
    """The scores if every product were 0. They are no larger than the masks and biases."""
    term, *inner = path
    if not inner:
        return hlo.full([1] * len(dims), 0, term.dtype)
    dtype = type_of(term.value).dtype
    rest = _without_dot(inner, dims).astype(dtype)
    args = [
        rest if arg is inner[0] else arg.tensor(dims, type_of(raw).dtype, compact=True)
        for arg, raw in zip(term.args, term.op.operands, strict=True)
    ]
    made = hlo.select(*args) if term.name == "select" else hlo.elementwise(term.name, *args)
    return made.astype(term.dtype)


def _is_finite(x: Term, summed: Dim, kept: list[Dim]) -> Tensor:
    layout = [*((axis,) for axis in x.axes if not among([axis], summed)), tuple(summed)]
    whole = x.tensor(layout)
    finite = hlo.create("is_finite", (whole.shape, dtypes.BOOL), [whole])
    return arrange(
        hlo.reduce("and", finite, [whole.ndim - 1], True), layout[:-1], kept, compact=True
    )
