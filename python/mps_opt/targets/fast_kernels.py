"""Which shapes MLX's fast kernels take. Others run, but as separate ops."""

from ..ir.types import Shape

# MLX has kernels for 192, 256 and 512 too, but whether it takes them depends on the GPU.
_TILED_HEAD_SIZES = (64, 72, 80, 96, 128)
_VECTOR_HEAD_SIZES = ((64, 64), (96, 96), (128, 128), (256, 256), (96, 64), (192, 128))


def attention_kernel_miss(q: Shape, k: Shape, v: Shape) -> str | None:
    """Why Metal has no fused kernel for this attention, as read from MLX's source."""
    (_, heads, queries, features), (_, kv_heads, keys, _) = q, k
    if queries > 8:
        if (features, v[3]) not in [(96, 64), *((size, size) for size in _TILED_HEAD_SIZES)]:
            return f"it needs one head size of {_TILED_HEAD_SIZES}, not {features} and {v[3]}"
    elif (features, v[3]) not in _VECTOR_HEAD_SIZES:
        return f"for up to 8 queries it needs a head size of 64, 96, 128 or 256, not {features}"
    elif queries > keys or queries * heads // kv_heads > 32:
        return "for up to 8 queries it needs as many keys, and at most 32 rows to a key head"
    return None


def quantized_group_size(group: int) -> int | None:
    """The largest of the kernel's group sizes that a group of this size divides into."""
    return next((size for size in (128, 64, 32) if group % size == 0), None)
