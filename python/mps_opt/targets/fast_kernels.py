"""Which shapes MLX's fast kernels take, as read from its source. Others run as separate ops."""

import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..ir import dtypes
from ..ir.types import Shape


class AttentionKernel(NamedTuple):
    queries: range
    # The head sizes of the queries and of the values.
    head_sizes: Collection[tuple[int, int]]
    types: tuple[np.dtype, ...] = (dtypes.F32, dtypes.F16, dtypes.BF16)
    takes_mask: bool = True
    takes_window: bool = True
    # The most queries that may share a key head. With such a limit it needs as many keys, too.
    most_rows: int | None = None
    # MLX passes it over unless it is given `force_fused`.
    must_be_forced: bool = False
    # A sink of -inf is none, and one of NaN spoils the row.
    takes_any_sink: bool = False
    # It copies the keys and the values unless their batch and heads flatten to one stride.
    needs_flat_heads: bool = False

    def takes_so_many(self, queries: int) -> bool:
        """`in` would try every number of the range on a symbolic size."""
        return self.queries.start <= queries < self.queries.stop

    def miss(self, q: Shape, k: Shape, v: Shape) -> str | None:
        """Why it does not take these shapes, given that it takes so many queries."""
        (_, heads, queries, features), (_, kv_heads, keys, _) = q, k
        if (features, v[3]) not in self.head_sizes:
            sizes = ", ".join(str(a) for a, b in self.head_sizes if a == b)
            return f"it needs a head size of {sizes}, not {features} and {v[3]}"
        if self.most_rows and (queries > keys or queries * heads // kv_heads > self.most_rows):
            return f"it needs a key for each query, and at most {self.most_rows} rows to a key head"
        return None


def _equal(*sizes: int) -> list[tuple[int, int]]:
    return [(size, size) for size in sizes]


_FEW, _MANY = range(1, 9), range(9, sys.maxsize)
_VECTOR = AttentionKernel(
    _FEW,
    [*_equal(64, 96, 128, 256), (96, 64), (192, 128)],
    most_rows=32,
    takes_any_sink=True,
    needs_flat_heads=True,
)
# Whether Metal has a kernel for heads of 512 depends on the GPU.
METAL_ATTENTION = (
    _VECTOR,
    _VECTOR._replace(head_sizes=_equal(192), must_be_forced=True),
    AttentionKernel(_MANY, [*_equal(64, 72, 80, 96, 128), (96, 64)]),
    AttentionKernel(_MANY, _equal(192, 256), must_be_forced=True),
)
CUDA_ATTENTION = (
    AttentionKernel(range(1, 4), _equal(64, 96, 128), takes_mask=False, takes_window=False),
    # cuDNN, from Ampere on.
    AttentionKernel(
        range(2, sys.maxsize),
        [(a, b) for a in range(8, 129, 8) for b in range(8, 129, 8)],
        types=(dtypes.F16, dtypes.BF16),
        takes_window=False,
    ),
)

# They take causal attention, and no other mask.
_GRADIENT = AttentionKernel(
    _MANY, _equal(64, 72, 80, 96, 128), takes_mask=False, takes_window=False
)
METAL_ATTENTION_GRADIENT = (
    _GRADIENT,
    _GRADIENT._replace(head_sizes=_equal(192, 256), must_be_forced=True),
)
CUDA_ATTENTION_GRADIENT = (
    _GRADIENT._replace(
        queries=range(128, sys.maxsize, 128),
        head_sizes=_equal(*range(8, 129, 8)),
        types=(dtypes.F16, dtypes.BF16),
    ),
)

# The gated delta rule: the size of keys and of values, and the numbers of key and value heads.
DELTA_HEAD_SIZE = 128
DELTA_HEADS = ((16, 16), (16, 32), (16, 48), (16, 64), (24, 24), (32, 32))


def attention_kernel(
    kernels: Sequence[AttentionKernel],
    q: Shape,
    k: Shape,
    v: Shape,
    dtype: np.dtype,
    *,
    has_mask: bool = False,
    has_window: bool = False,
) -> AttentionKernel | None:
    for kernel in kernels:
        takes_options = kernel.takes_mask >= has_mask and kernel.takes_window >= has_window
        is_eligible = takes_options and dtype in kernel.types and kernel.takes_so_many(q[2])
        if is_eligible and kernel.miss(q, k, v) is None:
            return kernel
    return None


def attention_kernel_miss(q: Shape, k: Shape, v: Shape) -> str | None:
    """Why Metal has no fused kernel for this attention."""
    misses = [kernel.miss(q, k, v) for kernel in METAL_ATTENTION if kernel.takes_so_many(q[2])]
    return f"for {q[2]} queries {misses[0]}" if all(misses) else None


def quantized_group_size(group: int) -> int | None:
    """The largest of the kernel's group sizes that a group of this size divides into."""
    return next((size for size in (128, 64, 32) if group % size == 0), None)
