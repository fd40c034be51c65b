"""`optimize` and `compile`: the compiler as a library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jaxlib.mlir import ir

from .dialects.verifier import check_dialects
from .ir.context import working_on
from .ir.dumps import dump_module
from .ir.entry import select_entry
from .passes import pipeline
from .passes.manager import run_pass
from .passes.stablehlo.specialize import resolve_inner_shapes
from .reading.reader import read_module
from .reading.sharding import remove_sharding
from .rewrite.report import Explanation, Report
from .targets.legality import verify

if TYPE_CHECKING:
    from .runtime.executable import Executable


def load(module: Any, *, entry: str | None = None, allow_unregistered: bool = True) -> ir.Module:
    """A verified private copy of `module`. With `entry`, only that function and its callees.

    Ops of unknown dialects pass by default, so that the lowering can name them all.
    """
    copy = read_module(module)
    with working_on(copy):
        dump_module(copy, "input")
        if not allow_unregistered:
            check_dialects(copy)
        verify(copy)
        remove_sharding(copy)
        if entry is not None:
            select_entry(copy, entry)
        return resolve_inner_shapes(copy)


def optimize(
    module: Any, *, lower: bool = False, target: str = "auto", entry: str | None = None
) -> ir.Module:
    """Returns a simplified and fused copy of `module`; with `lower`, as MLX calls for `target`.

    `module` is MLIR text, bytecode, a StableHLO portable artifact, a serialised `jax.export`, the
    path of any of these, an `ir.Module`, a `jax.stages.Lowered` or a `jax.export.Exported`.
    With `entry`, only that function is kept.
    """
    copy, report = load(module, entry=entry), Report()
    pipeline.optimize(copy, report)
    if lower:
        pipeline.lower(copy, report, target=target)
    return copy


def explain(module: Any, *, entry: str | None = None) -> Explanation:
    """What fusion makes of `module`, and why it declines each near miss. Print it, or iterate."""
    copy, report = load(module, entry=entry), Report(explain=True)
    run_pass("mps-fusion", copy, report)
    return Explanation(report.remarks)


def compile(
    module: Any,
    *,
    optimize: bool = True,
    target: str = "auto",
    entry: str | None = None,
    callbacks: Any = None,
) -> Executable:
    """Compiles `module`, in any form that `optimize` takes, to a function of arrays on MLX.

    `callbacks[i]` is the Python function that the module's host callback number `i` calls. A
    `jax.stages.Lowered` brings its own, and the closed-over arrays that JAX made arguments.
    """
    from .runtime.building import Options, build
    from .runtime.executable import Host

    host = Host()
    if hasattr(module, "compiler_ir") and hasattr(module, "compile"):
        from .hook.internals import host_of

        host = host_of(module)
    if callbacks is not None:
        host = host._replace(callbacks=callbacks)
    return build(module, Options(optimize, target, entry), host, lambda m: load(m, entry=entry))
