"""Compiles the CUDA text of kernels with NVRTC, as MLX does. It needs no GPU.

pip install --group nvrtc
"""

import importlib.metadata
from pathlib import Path

import numpy as np

from mps_opt.compiler import Options, load, run_pipeline
from mps_opt.dialects.devices import KERNEL
from mps_opt.ir.context import working_on
from mps_opt.ir.ops import body, functions, terminator
from mps_opt.ir.types import type_of
from mps_opt.targets.kernels import prelude

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16", "bool": "bool"}
# What MLX's own header provides, and how it wraps a kernel.
_FRAME = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
{prelude}
namespace mlx::core::cu {{
__global__ void generated({parameters}) {{
{source}
}}
}}
"""


def _c_type(dtype: np.dtype) -> str:
    width = {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.itemsize]
    return _TYPES.get(dtype.name) or f"{'unsigned' if dtype.kind == 'u' else 'signed'} {width}"


def compile_kernels(text: str) -> None:
    module = load(text)
    run_pipeline(module, Options(target="cuda"))
    with working_on(module):
        for function in functions(module).values():
            if KERNEL in function.attributes:
                block = body(function)
                named = [("const ", "in", block.arguments), ("", "out", terminator(block).operands)]
                parameters = ", ".join(
                    f"{qualifier}{_c_type(type_of(x).dtype)}* {name}{number}"
                    for qualifier, name, values in named
                    for number, x in enumerate(values)
                )
                source = function.attributes[KERNEL]["source"].value
                _compile(
                    _FRAME.format(prelude=prelude("cuda"), parameters=parameters, source=source)
                )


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
