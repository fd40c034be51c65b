"""The targets. A pass asks a record what its backend can do, and never compares its name.

A capability defaults to what a sound GPU does, so a record lists only where it differs.
docs/metal.md has the sources.
"""

from dataclasses import dataclass

from .fast_kernels import (
    CUDA_ATTENTION,
    CUDA_ATTENTION_GRADIENT,
    METAL_ATTENTION,
    METAL_ATTENTION_GRADIENT,
    AttentionKernel,
)
from .kernels import CPU_KERNELS, CUDA_KERNELS, METAL_KERNELS, KernelSupport
from .rates import APPLE_GPU, MLX_ON_CPU, NVIDIA_GPU, Rates


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # Calls run on a GPU, and those that it refuses on the CPU stream beside it.
    has_gpu: bool
    rates: Rates
    kernels: KernelSupport
    # The groups of tuning patterns, and the single ones, that --mlx-tune applies.
    tuning: tuple[str, ...]

    # Accuracy. The lowering works around what is missing.

    # Fused calls on 16-bit floats compute in float32, and do not round after every step.
    fused_calls_compute_wide: bool = True
    # The most float32 elements that one sum adds without drifting, if it adds them in a row.
    longest_accurate_sum: int | None = None
    # exp is finite wherever its float32 result is.
    exp_has_full_range: bool = True
    erf_is_accurate_near_zero: bool = True
    # argmax and argmin give the place of a NaN, as max and min give its value.
    argmax_finds_nan: bool = False
    # A scatter that multiplies a 16-bit zero by infinity gives NaN.
    narrow_scatter_multiplies_zeros: bool = True

    # Speed.

    # Products of 16-bit or packed matrices have kernels as good as those for float32.
    multiplies_narrow_fast: bool = True

    # Attention and convolutions.

    # Without any, MLX composes attention of plain ops, which treat a masked row as JAX does.
    attention_kernels: tuple[AttentionKernel, ...] = ()
    attention_gradient_kernels: tuple[AttentionKernel, ...] = ()
    # The gated delta rule's gradient has a kernel, as the rule itself has on any GPU.
    differentiates_delta_rule: bool = False
    # A convolution may have more padding at the high end of an axis than at the low end.
    convolution_reads_high_padding: bool = True
    convolution_dilates_groups: bool = True
    # A convolution that dilates its input has a fast kernel only with `flip=True`.
    transposed_convolution_flips: bool = False

    # Several processes.

    # `mx.distributed` has `send` and `recv`. Without them, everything is made of all-gathers.
    sends_between_processes: bool = True

    # Limits. A call beyond one goes to the CPU stream.

    scatters_complex_sums: bool = True
    max_index_arrays: int | None = None
    # Any other length than a power of two is padded to one of at least twice its size.
    max_fft_length: int | None = None
    # A kernel that `mx.compile` fuses can bind only so many buffers.
    limits_kernel_buffers: bool = True

    # The process.

    # From how many bytes of weights on the system must be told to keep them resident.
    wires_memory_from: int | None = None
    # MLX raises when its caches of graphs and plans miss often, unless told not to.
    checks_cache_thrashing: bool = False

    def wires(self, weight_bytes: int) -> bool:
        return self.wires_memory_from is not None and weight_bytes >= self.wires_memory_from


METAL = Target(
    name="metal",
    rates=APPLE_GPU,
    kernels=METAL_KERNELS,
    has_gpu=True,
    tuning=("tune", "tune_gpu"),
    narrow_scatter_multiplies_zeros=False,
    attention_kernels=METAL_ATTENTION,
    attention_gradient_kernels=METAL_ATTENTION_GRADIENT,
    differentiates_delta_rule=True,
    convolution_reads_high_padding=False,
    convolution_dilates_groups=False,
    max_index_arrays=11,  # They are bound from buffer 20 on, and there are 31 buffers.
    max_fft_length=1 << 24,
    wires_memory_from=256 << 20,
)
CUDA = Target(
    name="cuda",
    rates=NVIDIA_GPU,
    kernels=CUDA_KERNELS,
    has_gpu=True,
    tuning=("tune", "tune_gpu"),
    attention_kernels=CUDA_ATTENTION,
    attention_gradient_kernels=CUDA_ATTENTION_GRADIENT,
    transposed_convolution_flips=True,
    scatters_complex_sums=False,
    sends_between_processes=False,
    checks_cache_thrashing=True,
)
CPU = Target(
    name="cpu",
    rates=MLX_ON_CPU,
    kernels=CPU_KERNELS,
    has_gpu=False,
    tuning=("tune", "tune_cpu"),
    fused_calls_compute_wide=False,
    longest_accurate_sum=8192,
    exp_has_full_range=False,
    erf_is_accurate_near_zero=False,
    argmax_finds_nan=True,
    multiplies_narrow_fast=False,
    limits_kernel_buffers=False,
)

TARGETS = {target.name: target for target in (METAL, CUDA, CPU)}
