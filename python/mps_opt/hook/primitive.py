"""The JAX primitive that runs a computation on MLX, and its rule for each transformation."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir.dialects import stablehlo

from ..runtime import threads
from . import nans
from .arguments import abstract, is_key, merge
from .computation import Computation
from .internals import checkify_jaxpr, error_checks
from .tracing import is_lowering_for_mlx
from .transfer import as_argument, as_host_results, as_jax_results

mlx_call = core.Primitive("mlx_call")
mlx_call.multiple_results = True


def call(computation: Computation, arguments: Sequence[Any]) -> list[Any]:
    """Binds the primitive. A result that is just an argument does not travel to MLX and back."""
    jaxpr = computation.jaxpr.jaxpr
    given = dict(zip(jaxpr.invars, arguments, strict=True))
    results = mlx_call.bind(*arguments, computation=computation)
    passed = (given.get(x) if isinstance(x, core.Var) else None for x in jaxpr.outvars)
    return [x if isinstance(x, jax.Array) else y for x, y in zip(passed, results, strict=True)]


@mlx_call.def_impl
def _run(*arguments: Any, computation: Computation) -> list[jax.Array]:
    executable, avals = computation.executable, computation.jaxpr.out_avals
    arrays = list(map(as_argument, arguments, computation.jaxpr.in_avals))
    on_host = threads.hosted(lambda: as_host_results(executable(*arrays), avals), reads=arrays)
    if nans.are_wanted():
        nans.check(on_host, computation.name, lambda: computation.apply(arguments))
    return as_jax_results(on_host, avals)


@mlx_call.def_effectful_abstract_eval
def _types(*_: Any, computation: Computation) -> tuple[Any, Any]:
    return computation.jaxpr.out_avals, computation.jaxpr.effects


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, computation: Computation) -> Any:
    """Two calls, the second linear in the tangents, so that JAX can transpose it alone."""
    varies = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents)
    forward, linear, has_tangent = computation.linearized(varies)
    outputs = call(forward, primals)
    results, residuals = outputs[: len(has_tangent)], outputs[len(has_tangent) :]
    pushed = call(linear, [*residuals, *(t for t in tangents if not isinstance(t, ad.Zero))])
    avals = zip(computation.jaxpr.out_avals, has_tangent, strict=True)
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval, has in avals if not has]
    return results, merge(has_tangent, pushed, zeros)


def _transpose(cotangents: Sequence[Any], *arguments: Any, computation: Computation) -> list[Any]:
    is_linear = tuple(map(ad.is_undefined_primal, arguments))
    fixed = [x for x in arguments if not ad.is_undefined_primal(x)]
    pulled = call(
        computation.transposed(is_linear), [*fixed, *map(ad.instantiate_zeros, cotangents)]
    )
    return merge(is_linear, pulled, [None] * len(fixed))


def _batch(
    axis: Any, arguments: Sequence[Any], axes: Sequence[int | None], *, computation: Computation
) -> Any:
    if all(x is None for x in axes) and not computation.jaxpr.effects:
        results = call(computation, arguments)
        return results, [None] * len(results)
    mapped, out_axes = computation.batched(tuple(axes), axis.size, axis.name)
    return call(mapped, arguments), out_axes


def _checkify(*given: Any, computation: Computation) -> Any:
    """The checks become part of the computation. Newer versions of JAX pass a context first."""
    count = len(given) - len(computation.jaxpr.in_avals)
    (*context, error, enabled), arguments = given[:count], given[count:]

    def checked(error: Any, *arguments: Any) -> Any:
        return checkify_jaxpr(*context, computation.jaxpr, enabled, error, *arguments)  # type: ignore[call-arg]

    jaxpr, types = jax.make_jaxpr(checked, return_shape=True)(error, *arguments)
    results = call(computation.like(jaxpr, "checked"), jax.tree.leaves((error, arguments)))
    return jax.tree.unflatten(jax.tree.structure(types), results)


def _lower(context: Any, *operands: Any, computation: Computation) -> Any:
    """XLA calls back into the runtime. Where the whole module goes to MLX anyway, it is inlined."""
    if is_lowering_for_mlx() or not {"cpu", "cuda", "rocm", "tpu"} & set(
        context.module_context.platforms
    ):
        inline = mlir.lower_fun(core.jaxpr_as_fun(computation.jaxpr), multiple_results=True)
        return inline(context, *operands)

    _ = computation.executable  # What MLX cannot do is refused now, and not in the middle of a run.
    takes, gives = list(map(_bits, context.avals_in)), list(map(_bits, context.avals_out))
    tokens = dict(context.tokens_in.items())
    results, token, _ = mlir.emit_python_callback(
        context.replace(avals_in=takes, avals_out=gives),
        lambda *arrays: as_host_results(computation.executable(*arrays), gives),
        stablehlo.after_all(list(tokens.values())) if tokens else None,
        list(operands),
        takes,
        gives,
        has_side_effect=bool(computation.jaxpr.effects),
    )
    if tokens:
        context.set_tokens_out(mlir.TokenSet(dict.fromkeys(tokens, token)))
    return results


def _bits(aval: Any) -> Any:
    return jax.typeof(jax.eval_shape(jax.random.key_data, abstract(aval))) if is_key(aval) else aval


ad.primitive_jvps[mlx_call] = _jvp
ad.primitive_transposes[mlx_call] = _transpose
batching.fancy_primitive_batchers[mlx_call] = _batch
error_checks[mlx_call] = _checkify
mlir.register_lowering(mlx_call, _lower, cacheable=False)
