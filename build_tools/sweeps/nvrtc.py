"""Compiles the CUDA text of kernels with NVRTC, as MLX does. It needs no GPU.

pip install --group nvrtc
"""

import importlib.metadata
from collections.abc import Iterable
from pathlib import Path

import mlx.core as mx

from mps_opt.runtime.kernels.launchers import Text
from mps_opt.targets.kernels import prelude

_TYPES = {mx.float32: "float", mx.float16: "__half", mx.bfloat16: "__nv_bfloat16", mx.bool_: "bool"}
# What MLX's own header provides, and how it wraps a kernel.
_FRAME = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
{prelude}
namespace mlx::core::cu {{
{kernels}
}}
"""


def _c_type(dtype: mx.Dtype) -> str:
    width = {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.size]
    is_unsigned = mx.issubdtype(dtype, mx.unsignedinteger)
    return _TYPES.get(dtype) or f"{'unsigned' if is_unsigned else 'signed'} {width}"


def _kernel(number: int, text: Text) -> str:
    parameters = ", ".join(
        f"{qualifier}{_c_type(dtype)}* {name}{n}"
        for qualifier, name, types in [("const ", "in", text.inputs), ("", "out", text.results)]
        for n, (_, dtype) in enumerate(types)
    )
    return f"__global__ void generated{number}({parameters}) {{\n{text.source}\n}}"


def compile_kernels(texts: Iterable[Text]) -> None:
    kernels = "\n".join(_kernel(number, text) for number, text in enumerate(texts))
    _compile(_FRAME.format(prelude=prelude("cuda"), kernels=kernels))


def _compile(source: str) -> None:
    from cuda.bindings import nvrtc  # type: ignore[import-not-found, import-untyped, unused-ignore]

    files = importlib.metadata.files("nvidia-cuda-runtime") or []
    include = Path(next(file for file in files if file.name == "cuda_fp16.h").locate()).parent
    flags = [b"--std=c++20", b"--gpu-architecture=sm_80", f"-I{include}".encode()]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(" ".join(log.decode().split()))
