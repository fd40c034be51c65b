"""Counts the work in a run as Metal would see it, from MLX's own lazy graph.

Hand-written MLX has no IR for the cost model to read. The model is tested against these counts.
"""

import contextlib
import copy
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import mlx.core as mx

from mps_opt.targets.fast_kernels import attention_kernel_miss

from .workload import Run

# Primitives that share their operand's buffer. A reshape of a transpose copies, but not visibly.
VIEWS = frozenset(
    {
        *("AsStrided", "Broadcast", "Contiguous", "Copy", "CustomTransforms", "ExpandDims"),
        *("Flatten", "Reshape", "Slice", "Split", "Squeeze", "StopGradient", "Transpose"),
        *("Unflatten", "View"),
    }
)
# On a GPU these first launch a kernel that computes an offset, or that fills the result.
TWO_KERNELS = frozenset({"DynamicSlice", "DynamicSliceUpdate", "Pad"})

_ATTENTION = mx.fast.scaled_dot_product_attention


def primitives(run: Run, *, fused: bool, differentiates: bool) -> Counter[str]:
    """The primitives that do work. With `fused`, the kernels that they become under `mx.compile`.

    `run` must be new, or MLX would replay a graph that it traced earlier. Nothing is evaluated, so
    `run` is of no use afterwards.
    """
    awaited: list[mx.array] = []

    def await_later(*trees: Any) -> None:
        awaited.extend(map(copy.copy, _arrays_in(trees)))  # Donation empties the handle itself.

    with contextlib.ExitStack() as stack:
        for name in ("eval", "async_eval"):
            stack.enter_context(mock.patch.object(mx, name, await_later))
        # The CPU build spells these out, where Metal has one kernel for each.
        for name in ("layer_norm", "rms_norm", "rope"):
            stack.enter_context(mock.patch.object(mx.fast, name, _one_kernel))
        if not differentiates:
            stack.enter_context(mock.patch.object(mx.fast, _ATTENTION.__name__, _attention))
        # And the runtime splits a GELU's kernel on the CPU only.
        stack.enter_context(mock.patch("mps_opt.runtime.tiering._tanh", mx.tanh))
        if not fused:
            stack.enter_context(_without_compile())
        await_later(run())
    graph = io.StringIO()
    mx.export_to_dot(graph, *awaited)
    names = re.findall(r'label ="(\w+)"', graph.getvalue())
    names += [name for name in names if fused and name in TWO_KERNELS]
    return Counter(name for name in names if name not in VIEWS)


def _arrays_in(tree: Any) -> list[mx.array]:
    return [x for x in jax.tree.leaves(_plain(tree)) if isinstance(x, mx.array)]


def _plain(tree: Any) -> Any:
    """An `nn.Module` is a dict, which JAX does not look into."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [*map(_plain, tree)] if isinstance(tree, list | tuple) else tree


def _attention(q: mx.array, k: mx.array, v: mx.array, **options: Any) -> mx.array:
    """Metal too spells out the shapes that it has no kernel for."""
    is_spelled_out = attention_kernel_miss(q.shape, k.shape, v.shape)
    return (_ATTENTION if is_spelled_out else _one_kernel)(q, k, v, **options)


def _one_kernel(*args: Any, **kwargs: Any) -> mx.array:
    """A single primitive of the first argument's type. So is its gradient."""

    @mx.custom_function
    def kernel(first: mx.array, *others: mx.array) -> mx.array:
        return mx.depends(first, list(others))

    @kernel.vjp
    def gradients(primals: Any, cotangent: mx.array, _: mx.array) -> Any:
        return mx.depends(primals if isinstance(primals, mx.array) else list(primals), [cotangent])

    return kernel(*_arrays_in([args, kwargs]))


@contextlib.contextmanager
def _without_compile() -> Iterator[None]:
    mx.disable_compile()
    try:
        yield
    finally:
        if "MLX_DISABLE_COMPILE" not in os.environ:
            mx.enable_compile()
