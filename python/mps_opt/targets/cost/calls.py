"""What each MLX call costs, where it is not one plain pass over its arrays."""

import math
from collections.abc import Callable

from ...dialects.access import group_operands
from ...ir import dtypes
from ...ir.locations import describe
from ...ir.ops import attr
from ...ir.types import TensorType
from ..fast_kernels import attention_kernel
from ..rates import HOST
from . import layouts
from .figures import Cost, HostRegion
from .graph import Call, Lazy, Work, costs, given


@costs("mlx.broadcast_to")
def broadcast_to(call: Call) -> Lazy:
    return call.broadcast(call.operands[0], call.results[0].shape)


@costs("mlx.transpose")
def transpose(call: Call) -> Lazy:
    (x,) = call.operands
    return call.view(x, call.results[0], tuple(x.strides[axis] for axis in attr(call.op, "axes")))


@costs("mlx.getitem")
def getitem(call: Call) -> Lazy:
    (x,) = call.operands
    steps = zip(x.strides, attr(call.op, "steps"), strict=True)
    return call.view(x, call.results[0], tuple(stride * step for stride, step in steps))


@costs("mlx.reshape")
def reshape(call: Call) -> Lazy:
    (x,), (result,) = call.operands, call.results
    strides = layouts.reshaped(x.shape, x.strides, result.shape)
    if strides is None:
        x, strides = call.copy(x), layouts.row_major(result.shape)
    return call.view(x, result, strides)


@costs("mlx.as_strided")
def as_strided(call: Call) -> Lazy:
    return call.view(call.in_order(call.operands[0]), call.results[0], attr(call.op, "strides"))


@costs("mlx.view")
def view(call: Call) -> Lazy:
    (x,), (result,) = call.operands, call.results
    return call.view(x, result, x.strides) if x.shape == result.shape else contiguous(call)


@costs("mlx.contiguous")
def contiguous(call: Call) -> Lazy:
    (x,), (result,) = call.operands, call.results
    return call.view(call.in_order(x), result, layouts.row_major(result.shape))


def _chain(length: int) -> Callable[[Call], Lazy]:
    """A function that MLX spells as a chain of elementwise ops, the last of which reads x again."""

    def rule(call: Call) -> Lazy:
        x = y = call.operands[0]
        for _ in range(length - 1):
            y = call.elementwise(y)
        return call.elementwise(x, y, dtype=call.results[0].dtype)

    return rule


for _name, _length in {
    "nn.silu": 2,
    "nn.gelu": 5,
    "nn.gelu_approx": 7,
    "isinf": 2,
    "isfinite": 4,
}.items():
    costs(f"mlx.{_name}")(_chain(_length))


@costs("mlx.clip")
def clip(call: Call) -> Lazy:
    x, low, high = call.operands
    return call.elementwise(call.elementwise(x, low), high)


@costs("mlx.arange", "mlx.concatenate")
def no_arithmetic(call: Call) -> Work:
    """The copies of a concatenation are dispatched side by side, and count as one launch."""
    return Work()


@costs("mlx.pad")
def pad(call: Call) -> Work:
    return Work(launches=2)


@costs("mlx.take", "mlx.take_along_axis", "mlx.index", "mlx.slice")
def gather(call: Call) -> Work:
    indices = sum(x.nbytes for x in call.operands[1:])
    return Work(launches=_launches_at_offset(call), bytes=2 * _nbytes(call.results[0]) + indices)


@costs("mlx.at", "mlx.put_along_axis", "mlx.setitem", "mlx.slice_update")
def scatter(call: Call) -> Work:
    moved = 2 * sum(x.nbytes for x in call.operands[1:])
    flops = call.operands[-1].size * (call.op.name == "mlx.at")
    return Work(flops, _launches_at_offset(call), bytes=moved, reuses=[0], updates=True)


def _launches_at_offset(call: Call) -> int:
    """A GPU computes the offset of a dynamic slice in a kernel of its own."""
    return 1 + (call.target.has_gpu and call.op.name.startswith("mlx.slice"))


@costs("mlx.matmul", "mlx.addmm", "mlx.gather_mm")
def matmul(call: Call) -> list[Lazy]:
    inputs, first, (result,) = list(call.operands), int(call.op.name == "mlx.addmm"), call.results
    for index in first, first + 1:
        inputs[index] = _as_matrices(call, inputs[index])
    a, b = inputs[first : first + 2]
    work = Work(2 * math.prod(result.shape) * a.shape[-1])
    if call.op.name == "mlx.gather_mm":
        chosen = inputs[2].size * math.prod(b.shape[-2:]) * b.dtype.itemsize
        read = min(chosen, b.nbytes) if attr(call.op, "sorted_indices") else chosen
        work = work._replace(bytes=a.nbytes + read + _nbytes(result))
        inputs.append(_own_rows(call, a))
    return call.kernel(work, inputs, result)


def _own_rows(call: Call, x: Lazy) -> Lazy:
    """A gathered product numbers the matrices of its left side, in a launch of its own."""
    return call.kernel(Work(), [], TensorType(x.shape[:-2], dtypes.U32))[0]


def _as_matrices(call: Call, x: Lazy) -> Lazy:
    """A product reads matrices whose rows or columns are dense."""
    return x if 1 in x.strides[-2:] or 1 in x.shape[-2:] else call.copy(x)


@costs("mlx.quantized_matmul")
def quantized_matmul(call: Call) -> Work:
    return Work(2 * math.prod(call.results[0].shape) * call.operands[0].shape[-1])


@costs("mlx.gather_qmm")
def gather_qmm(call: Call) -> list[Lazy]:
    (x, *parts, indices), (result,) = call.operands, call.results
    stored = sum(part.nbytes for part in parts)
    chosen = indices.size * stored // math.prod(parts[0].shape[:-2])
    read = min(chosen, stored) if attr(call.op, "sorted_indices") else chosen
    work = Work(2 * math.prod(result.shape) * x.shape[-1], bytes=x.nbytes + read + _nbytes(result))
    return call.kernel(work, [*call.operands, _own_rows(call, x)], result)


@costs("mlx.conv_general")
def convolution(call: Call) -> list[Lazy]:
    (result,), (x, weight) = call.results, call.operands
    window = math.prod(weight.shape[1:])
    work = Work(2 * math.prod(result.shape) * window)
    if not call.target.has_gpu:
        # The CPU pads the input, and copies every window out of it for one product.
        windows = math.prod(result.shape[:-1]) * window * x.dtype.itemsize
        work = work._replace(scratch=x.nbytes + windows)
    return call.kernel(work, list(map(call.in_order, call.operands)), result)


@costs("mlx.sort", "mlx.argsort", "mlx.partition")
def sort(call: Call) -> Work:
    (x,) = call.operands
    return Work(x.size * x.shape[attr(call.op, "axis")].bit_length())


@costs("mlx.fft.fftn", "mlx.fft.ifftn", "mlx.fft.rfftn", "mlx.fft.irfftn")
def fft(call: Call) -> Work:
    lengths, size = attr(call.op, "s"), max(call.operands[0].size, math.prod(call.results[0].shape))
    return Work(5 * size * math.prod(lengths).bit_length(), launches=max(len(lengths), 1))


# Flops for each n³, in round numbers.
_CUBIC = {"cholesky": 1, "tri_inv": 1, "lu_factor": 1, "qr": 3, "eigh": 9, "svd": 20}
_CUBIC |= {"eigvals": 10, "eig": 25}


@costs(*(f"mlx.linalg.{name}" for name in _CUBIC))
def factorization(call: Call) -> Work:
    (x,) = call.operands
    return Work(_CUBIC[call.op.name.rpartition(".")[2]] * x.size * min(x.shape[-2:]))


@costs("mlx.host_callback")
def host_callback(call: Call) -> list[Lazy]:
    inputs, _ = group_operands(call.op, call.operands)
    return call.kernel(Work(launches=0, waits=1), inputs, *call.results)


@costs("mlx.wait")
def wait(call: Call) -> list[Lazy]:
    call.kernel(Work(launches=0, waits=1, bytes=0), call.operands, TensorType((0,), dtypes.BOOL))
    return []


@costs("mlx.take_over")
def take_over(call: Call) -> list[Lazy]:
    return list(call.operands)


@costs("mlx.host_call")
def host_call(call: Call) -> Work:
    seconds = attr(call.op, "seconds") + call.target.rates.seconds(waits=1) + HOST.seconds(waits=1)
    region = HostRegion(describe(call.op.location), attr(call.op, "reason"))
    return Work(known=Cost(waits=1, seconds=seconds, host_regions=(region,)))


@costs("mlx.softmax", "mlx.logsumexp")
def exponentials(call: Call) -> Lazy | list[Lazy]:
    """MLX has a kernel for the last axis, and spells any other out."""
    (x,), (result,), axis = call.operands, call.results, attr(call.op, "axis")
    is_softmax = call.op.name == "mlx.softmax"
    axes = [own % len(x.shape) for own in ([axis] if is_softmax else axis)]
    if math.prod(x.shape[min(axes, default=0) :]) == x.shape[-1] or len(x.shape) < 2:
        return call.kernel(Work(4 * x.size, reuses=[0]), [call.in_order(x)], result)
    kept = TensorType(tuple(1 if a in axes else n for a, n in enumerate(x.shape)), x.dtype)
    (largest,) = call.kernel(Work(x.size), [x], kept)
    powers = call.elementwise(call.elementwise(x, largest))
    (total,) = call.kernel(Work(x.size), [powers], kept)
    if is_softmax:
        return call.elementwise(powers, total)
    total, largest = (
        call.view(y, result, layouts.row_major(result.shape)) for y in (total, largest)
    )
    return call.elementwise(call.elementwise(total), largest)


# For the calls that are one kernel on a GPU: flops for each element, and launches on the CPU,
# where MLX spells them out.
_ROW_KERNELS = {
    "mlx.fast.rms_norm": (4, 3),
    "mlx.fast.layer_norm": (7, 4),
    "mlx.fast.cross_entropy": (4, 3),
    "mlx.fast.rope": (3, 7),
    "mlx.vjp.rms_norm": (10, 5),
    "mlx.vjp.layer_norm": (14, 8),
}


@costs(*_ROW_KERNELS)
def row_kernel(call: Call) -> list[Lazy]:
    (x, *others), (flops, launches) = call.operands, _ROW_KERNELS[call.op.name]
    work = Work(flops * x.size, reuses=[0])
    if not call.target.has_gpu:
        work = work._replace(launches=launches, bytes=launches * x.nbytes, scratch=x.nbytes)
    elif call.op.name != "mlx.fast.rope":
        x = call.in_order(x)
    return call.kernel(work, [x, *others], *call.results)


@costs("mlx.fast.scaled_dot_product_attention")
def attention(call: Call) -> list[Lazy]:
    q, k, v, mask, sinks = group_operands(call.op, call.operands)
    (result,), has_window = call.results, attr(call.op, "window_size", -1) > 0
    batch, heads, queries, features = result.shape
    kernel = attention_kernel(
        call.target.attention_kernels,
        *(q.shape, k.shape, v.shape, q.dtype),
        has_mask=mask is not None,
        has_window=has_window,
    )
    if kernel is None:
        return _attention_in_steps(call, q, k, v, mask, has_window or attr(call.op, "causal"))
    if kernel.needs_flat_heads:
        k, v = (x if _has_even_heads(x) else call.copy(x) for x in (k, v))
    work = Work(batch * heads * queries * k.shape[2] * (2 * q.shape[3] + 2 * features + 4))
    (out,) = call.kernel(work, list(filter(None, [q, k, v, mask, sinks])), result)
    if not kernel.needs_flat_heads:
        # A tiled kernel stores its heads side by side, which is how a model wants them next.
        out.strides = (queries * heads * features, features, heads * features, 1)
    return [out]


def _attention_in_steps(
    call: Call, q: Lazy, k: Lazy, v: Lazy, mask: Lazy | None, is_banded: bool
) -> list[Lazy]:
    shape = (*q.shape[:3], k.shape[2])
    count, stored = math.prod(shape), TensorType(shape, q.dtype)
    (scores,) = call.kernel(Work(2 * count * q.shape[3]), [call.elementwise(q), k], stored)
    if is_banded:
        for positions in (shape[2], 1), (shape[3],):
            (position,) = call.kernel(Work(), [], TensorType(positions, q.dtype))
            scores = call.elementwise(scores, position)
    if mask is not None:
        scores = call.elementwise(scores, mask)
    (weights,) = call.kernel(Work(4 * count, reuses=[0]), [scores], stored)
    return call.kernel(Work(2 * count * v.shape[3]), [weights, v], *call.results)


def _has_even_heads(x: Lazy) -> bool:
    """The decode kernel walks the batch and the heads with one stride."""
    return x.strides[3] == 1 and len(layouts.runs(x.shape[:2], x.strides[:2])) < 2


def _nbytes(tensor_type: TensorType) -> int:
    return given(tensor_type).nbytes
