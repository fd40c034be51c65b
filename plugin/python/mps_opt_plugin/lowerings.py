"""How JAX lowers primitives for this platform, where its common rules do not do."""

import math
from collections.abc import Callable
from typing import Any

from jax import lax
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo, func, stablehlo

from . import PLATFORM, internals
from .callbacks import calling_back

# JAX's CPU rule for each of these is a call of LAPACK, which the compiler knows.
LINEAR_ALGEBRA = {
    *("cholesky", "geqp3", "geqrf", "householder_product", "lu", "ormqr", "svd"),
    *("eig", "eigh", "hessenberg", "schur", "tridiagonal", "tridiagonal_solve"),
    "triangular_solve",
}

# JAX or its serializer would expand these into polynomials.
KEPT_WHOLE = {
    lax.erfc_p: chlo.erfc,
    lax.erf_inv_p: chlo.erf_inv,
    lax.lgamma_p: chlo.lgamma,
    lax.digamma_p: chlo.digamma,
}

_MANY_MATRICES = 64


class _Rules(dict[Any, Any]):
    """The platform's rules. Those for primitives that are defined after it are made on demand."""

    def __contains__(self, primitive: Any) -> bool:
        return self.get(primitive) is not None

    def get(self, primitive: Any, default: Any = None) -> Any:
        if not super().__contains__(primitive) and (rule := _borrowed(primitive)) is not None:
            mlir.register_lowering(primitive, rule, platform=PLATFORM)
        return super().get(primitive, default)


def _borrowed(primitive: Any) -> Callable[..., Any] | None:
    common, on_cpu = (
        rules.get(primitive)
        for rules in (internals.common_rules, internals.rules_by_platform["cpu"])
    )
    if common is None:
        # As for `spsolve`, or a library's own kernel. The host runs what this emits.
        return None if on_cpu is None else calling_back(on_cpu.rule)
    if primitive.name == "buffer_callback":
        return calling_back(common.rule)
    if primitive.name == "pallas_call":
        return _interpreted(common.rule)
    return None


def _interpreted(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Pallas's interpreter writes a kernel as a loop over its grid, in ordinary ops."""

    def lower(ctx: mlir.LoweringRuleContext, *refs: Any, interpret: Any, **parameters: Any) -> Any:
        return rule(ctx, *refs, interpret=interpret or True, **parameters)

    return lower


def register() -> None:
    internals.rules_by_platform[PLATFORM] = _Rules(internals.rules_by_platform[PLATFORM])
    cpu_rules = internals.rules_by_platform["cpu"]
    for primitive, entry in cpu_rules.items():
        if primitive.name in LINEAR_ALGEBRA:
            mlir.register_lowering(primitive, _by_any_algorithm(entry.rule), platform=PLATFORM)

    mlir.register_lowering(threefry2x32_p, _threefry, platform=PLATFORM)

    mlir.register_lowering(lax.linalg.lu_pivots_to_permutation_p, _permutation, platform=PLATFORM)

    for primitive in internals.CALLBACK_PRIMITIVES:
        entry = cpu_rules.get(primitive) or internals.common_rules[primitive]
        mlir.register_lowering(primitive, calling_back(entry.rule), platform=PLATFORM)

    for primitive, build in KEPT_WHOLE.items():
        rule = _as_composite(build, otherwise=internals.common_rules[primitive].rule)
        mlir.register_lowering(primitive, rule, platform=PLATFORM)


def _by_any_algorithm(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Code for a GPU or a TPU may ask for Jacobi's method, say. The factors are the same."""

    def lower(ctx: mlir.LoweringRuleContext, *operands: ir.Value, **parameters: Any) -> Any:
        if getattr(parameters.get("algorithm"), "name", "") in ("JACOBI", "POLAR", "QDWH"):
            parameters["algorithm"] = None
        return rule(ctx, *operands, **parameters)

    return lower


def _threefry(ctx: mlir.LoweringRuleContext, *words: ir.Value) -> Any:
    """The generator behind `jax.random` as one custom call, the one that JAX has for CUDA."""
    with internals.threefry_gpu_kernel_lowering(True):
        return internals.rules_by_platform["cuda"][threefry2x32_p].rule(ctx, *words)


def _permutation(ctx: mlir.LoweringRuleContext, pivots: ir.Value, **parameters: Any) -> Any:
    # Not at the top, because other platforms never load the compiler.
    from mps_opt import settings
    from mps_opt.hook.pivots import lower_permutation

    # JAX's loop over the rows takes a few matrices to the host, where it costs next to nothing.
    batch = pivots.type.shape[:-1]
    if settings.placement(None, "auto") == "auto" and math.prod(batch) < _MANY_MATRICES:
        rule = internals.common_rules[lax.linalg.lu_pivots_to_permutation_p].rule
        return rule(ctx, pivots, **parameters)
    return lower_permutation(ctx, pivots, **parameters)


def _as_composite(
    build: Callable[[ir.Value], ir.Value], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """Wraps a CHLO op in a composite of the same name, as JAX's serializer does for `erf`."""
    name = f"chlo.{build.__name__}"

    def lower(ctx: mlir.LoweringRuleContext, x: ir.Value, **parameters: Any) -> Any:
        # JAX's own formulas are the more accurate ones.
        is_double = isinstance(x.type.element_type, ir.F64Type)
        exact = is_double or parameters.get("accuracy") is not None
        # JAX cannot refine the shapes of a composite when it calls an exported function.
        if exact or not x.type.has_static_shape:
            return otherwise(ctx, x, **parameters)
        with ctx.module_context.ip:
            body = func.FuncOp(f"{name}.impl", ([x.type], [x.type]), visibility="private")
        symbol = ctx.module_context.symbol_table.insert(body).value
        with ir.InsertionPoint(body.add_entry_block()):
            func.return_([build(body.arguments[0])])
        return stablehlo.CompositeOp([x.type], [x], name, symbol).results

    return lower
