"""`optimize` and `compile`: the compiler as a library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jaxlib.mlir import ir

from . import compiler, settings
from .compiler import Options, load
from .rewrite.report import Explanation

if TYPE_CHECKING:
    from .runtime.executable import Executable


def optimize(
    module: Any,
    *,
    lower: bool = False,
    target: str = "auto",
    entry: str | None = None,
    placement: str | None = None,
) -> ir.Module:
    """Returns a simplified and fused copy of `module`; with `lower`, as MLX calls for `target`.

    `module` is MLIR text, bytecode, a StableHLO portable artifact, a serialised `jax.export`, the
    path of any of these, an `ir.Module`, a `jax.stages.Lowered` or a `jax.export.Exported`.
    With `entry`, only that function is kept.
    """
    copy = load(module, entry=entry)
    options = Options(target=target, placement=settings.placement(placement, "mlx"))
    compiler.run_pipeline(copy, options, "mlx" if lower else "fused")
    return copy


def explain(module: Any, *, entry: str | None = None, placement: str | None = None) -> Explanation:
    """What fusion makes of `module`, and why it declines each near miss. Print it, or iterate."""
    options = Options(placement=settings.placement(placement, "mlx"))
    return compiler.explain(load(module, entry=entry), options=options)


def compile(
    module: Any,
    *,
    optimize: bool = True,
    target: str = "auto",
    entry: str | None = None,
    callbacks: Any = None,
    placement: str | None = None,
) -> Executable:
    """Compiles `module`, in any form that `optimize` takes, to a function of arrays on MLX.

    `callbacks[i]` is the Python function that the module's host callback number `i` calls. A
    `jax.stages.Lowered` brings its own, and the closed-over arrays that JAX made arguments.
    With `placement="auto"`, XLA runs on the host what MLX cannot compute, and tiny loops.
    """
    from .hook.building import build
    from .runtime.executable import Host

    host = Host()
    if hasattr(module, "compiler_ir") and hasattr(module, "compile"):
        from .hook.internals import host_of

        host = host_of(module)
    if callbacks is not None:
        host = host._replace(callbacks=callbacks)
    options = Options(optimize, target, entry, placement=settings.placement(placement, "mlx"))
    return build(module, options, host)
