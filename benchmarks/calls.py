"""Counts the work in a run as Metal would see it, from MLX's own lazy graph.

Hand-written MLX has no IR for the cost model to read. The model is tested against these counts.
"""

import contextlib
import copy
import functools
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import mlx.core as mx

from mps_opt.ir import dtypes
from mps_opt.runtime.kernels import Kernel
from mps_opt.targets.fast_kernels import attention_kernel
from mps_opt.targets.records import METAL

from .workload import Run

# Primitives that share their operand's buffer. A reshape of a transpose copies, but not visibly.
VIEWS = frozenset(
    {
        *("AsStrided", "Broadcast", "Contiguous", "Copy", "CustomTransforms", "Depends"),
        *("ExpandDims", "Flatten", "Reshape", "Slice", "Split", "Squeeze", "StopGradient"),
        *("Transpose", "Unflatten", "View"),
    }
)
# On a GPU these first launch a kernel that computes an offset, or that fills the result.
TWO_KERNELS = frozenset({"DynamicSlice", "DynamicSliceUpdate", "Pad"})

_FAST = ("cross_entropy", "layer_norm", "rms_norm", "rope", "scaled_dot_product_attention")


def primitives(run: Run, *, fused: bool, differentiates: bool) -> Counter[str]:
    """The primitives that do work. With `fused`, the kernels that they become under `mx.compile`.

    `run` must be new, or MLX would replay a graph that it traced earlier. Nothing is evaluated, so
    `run` is of no use afterwards.
    """
    awaited = lazy_results(run, _one_kernel, fused=fused, differentiates=differentiates)
    graph = io.StringIO()
    mx.export_to_dot(graph, *awaited)
    names = re.findall(r'label ="([^"]+)"', graph.getvalue())
    names += [name for name in names if fused and name in TWO_KERNELS]
    return Counter(name for name in names if name not in VIEWS)


def lazy_results(
    run: Run, stand_in: Callable[..., mx.array], *, fused: bool, differentiates: bool
) -> list[mx.array]:
    """All that `run` would evaluate.

    The CPU build spells the `mx.fast` calls out. Those with a Metal kernel go to `stand_in`,
    with the function first.
    """
    awaited: list[mx.array] = []

    def await_later(*trees: Any) -> None:
        awaited.extend(map(copy.copy, arrays_in(trees)))  # Donation empties the handle itself.

    def as_on_metal(function: Any, *args: Any, **options: Any) -> mx.array:
        is_attention = function.__name__ == "scaled_dot_product_attention"
        if is_attention and not _has_kernel(*args, differentiates=differentiates, **options):
            return function(*args, **options)
        return stand_in(function, *args, **options)

    with contextlib.ExitStack() as stack:
        for name in ("eval", "async_eval"):
            stack.enter_context(mock.patch.object(mx, name, await_later))
        for name in _FAST:
            replacement = functools.partial(as_on_metal, getattr(mx.fast, name))
            stack.enter_context(mock.patch.object(mx.fast, name, replacement))
        stack.enter_context(mock.patch.object(Kernel, "__call__", _generated))
        # And the runtime splits a GELU's kernel on the CPU only.
        stack.enter_context(mock.patch("mps_opt.runtime.tiering._tanh", mx.tanh))
        if not fused:
            stack.enter_context(_without_compile())
        await_later(run())
    return awaited


def arrays_in(tree: Any) -> list[mx.array]:
    return [x for x in jax.tree.leaves(_plain(tree)) if isinstance(x, mx.array)]


def _plain(tree: Any) -> Any:
    """An `nn.Module` is a dict, which JAX does not look into."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [*map(_plain, tree)] if isinstance(tree, list | tuple) else tree


def _has_kernel(
    q: mx.array, k: mx.array, v: mx.array, *, differentiates: bool, mask: Any = None, **_: Any
) -> bool:
    """MLX differentiates the unfused form unless it has a kernel for the backward pass too."""
    kernels = METAL.attention_gradient_kernels if differentiates else METAL.attention_kernels
    shapes = q.shape, k.shape, v.shape
    return bool(attention_kernel(kernels, *shapes, dtypes.F32, has_mask=isinstance(mask, mx.array)))


def _after_a_launch(results: Any, inputs: list[mx.array]) -> Any:
    """`mx.depends` launches nothing, so a sort, which `mx.compile` cannot fuse, is counted."""
    pair = mx.depends(mx.array([0, 1]), inputs) if inputs else mx.array([0, 1])
    return mx.depends(results, [mx.sort(pair)])


def _one_kernel(function: Any, *args: Any, **kwargs: Any) -> mx.array:
    """A single primitive. So is its gradient."""
    is_loss = function.__name__ == "cross_entropy"

    @mx.custom_function
    def kernel(first: mx.array, *others: mx.array) -> mx.array:
        return _after_a_launch(first[..., :1].squeeze(-1) if is_loss else first, [first, *others])

    @kernel.vjp
    def gradients(primals: Any, cotangent: mx.array, _: mx.array) -> Any:
        return _after_a_launch(
            primals if isinstance(primals, mx.array) else list(primals), [cotangent]
        )

    return kernel(*arrays_in([args, kwargs]))


def _generated(kernel: Kernel, *arrays: mx.array) -> Any:
    """A single primitive, as on a GPU where the kernel has passed its trial."""
    blanks = [mx.broadcast_to(mx.array(0, dtype), shape) for shape, dtype in kernel.text.results]
    results = _after_a_launch(blanks, list(arrays))
    return results if len(results) > 1 else results[0]


@contextlib.contextmanager
def _without_compile() -> Iterator[None]:
    mx.disable_compile()
    try:
        yield
    finally:
        if "MLX_DISABLE_COMPILE" not in os.environ:
            mx.enable_compile()
