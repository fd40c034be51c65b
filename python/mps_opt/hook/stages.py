"""What `mps_opt.jit(fn).lower(*args)` returns."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import jax
from jaxlib.mlir import ir

from ..compiler import Options, Stage, compiler_lock, explain, load, run_pipeline
from ..errors import ArgumentError
from ..runtime.executable import Executable, Host
from ..targets.cost import Cost, cost_of
from .arguments import Statics, abstract, traced_leaves
from .computation import Computation
from .tracing import is_symbolic

STAGES = ("stablehlo", "fused", "mlx", "source", "explanation")


class Compiled:
    """The function at one set of argument types. As in JAX, a call leaves out the static ones."""

    def __init__(
        self,
        fn: Callable[..., Any],
        computation: Computation,
        statics: Statics,
        at_any_size: Callable[[list[Any]], Any],
    ) -> None:
        self._fn, self._computation, self._at_any_size = fn, computation, at_any_size
        self._positional = sorted((key, x) for key, _, x in statics if isinstance(key, int))
        self._named = {key: x for key, _, x in statics if isinstance(key, str)}

    @property
    def executable(self) -> Executable:
        """A function of the flattened arguments, which gives the flattened results."""
        return self._computation.executable

    @property
    def source(self) -> str:
        return self.executable.source

    def as_text(self) -> str:
        return self.source

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves = itertools.compress(jax.tree.leaves((args, kwargs)), traced_leaves((args, kwargs)))
        if is_symbolic(self._computation.jaxpr):
            return self._at_any_size(list(leaves))
        given, expected = (
            _spelled(map(abstract, leaves)),
            _spelled(self._computation.jaxpr.in_avals),
        )
        if given != expected:
            raise ArgumentError(f"the function was compiled for ({expected}), not for ({given})")
        complete = list(args)
        for position, value in self._positional:
            complete.insert(position, value)
        return self._fn(*complete, **kwargs, **self._named)


def _spelled(types: Iterable[Any]) -> str:
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in types)


class Lowered:
    """A function at one set of argument types. Each stage is text, and is made when first read."""

    def __init__(
        self, computation: Computation, options: Options, compiled: Compiled, donated: list[bool]
    ) -> None:
        self._computation, self._options, self._compiled = computation, options, compiled
        self._donated = donated

    @property
    def host(self) -> Host:
        """The callbacks and closed-over arrays that go with `compiler_ir()`."""
        return self._computation.lower().host

    @functools.cached_property
    def stablehlo(self) -> str:
        """What JAX made of the function."""
        return str(self.compiler_ir())

    @functools.cached_property
    def fused(self) -> str:
        """After simplification and fusion: StableHLO and `mps` ops."""
        return str(self._at("fused"))

    @functools.cached_property
    def mlx(self) -> str:
        """One op for each call to MLX."""
        return str(self._at("mlx"))

    @property
    def source(self) -> str:
        """The Python that runs."""
        return self.compile().source

    @functools.cached_property
    def explanation(self) -> str:
        """What was fused, and why near misses were not."""
        with compiler_lock:
            return str(
                explain(load(self.compiler_ir()), self.host.fixed_arguments(), self._options)
            )

    @functools.cached_property
    def cost(self) -> Cost:
        """The launches, waits, flops, bytes and peak memory of one call, by the cost model."""
        with compiler_lock:
            return cost_of(self._at("printable"), self._donated)

    def as_text(self, stage: str = "stablehlo", *, debug_info: bool = False) -> str:
        if stage not in STAGES:
            raise ValueError(f"the stage must be one of {', '.join(STAGES)}; got '{stage}'")
        if debug_info and stage == "stablehlo":
            return self.compiler_ir().operation.get_asm(enable_debug_info=True)
        return getattr(self, stage)

    def compiler_ir(self, dialect: str = "stablehlo") -> ir.Module:
        """JAX's module. Large closed-over arrays are its leading arguments."""
        if dialect != "stablehlo":
            raise ValueError(f"the only dialect is stablehlo; got '{dialect}'")
        return self._computation.lower().module

    def compile(self) -> Compiled:
        _ = self._compiled.executable
        return self._compiled

    def _at(self, stage: Stage) -> ir.Module:
        with compiler_lock:
            module = load(self.compiler_ir())
            run_pipeline(module, self._options, stage, fixed=self.host.fixed_arguments())
        return module
