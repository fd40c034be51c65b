"""Every private import from jaxlib, each with its reason."""

from typing import Any

# The CHLO and MHLO dialects. Their public modules take 0.3 s to import op classes that
# nothing here uses.
from jaxlib.mlir._mlir_libs import _chlo as chlo
from jaxlib.mlir._mlir_libs import _mlirHlo as mhlo

# The only way to register `func` without importing jax, and the only inliner that works.
from jaxlib.mlir._mlir_libs._jax_mlir_ext import inlined_func_call, register_dialects

# MLIR's greedy rewrite driver, and the list of packages that hold op classes. jaxlib ships them
# without a public module.
from jaxlib.mlir._mlir_libs._mlir import globals as dialect_modules
from jaxlib.mlir._mlir_libs._mlir import rewrite

# Public on purpose: if `_sdy` is imported first, this module stays half empty and JAX breaks.
from jaxlib.mlir.dialects import sdy  # isort: skip


def refine_polymorphic_shapes(bytecode: bytes) -> bytes:
    """JAX's own shape refinement. StableHLO's passes alone miss its dynamic custom calls."""
    from jaxlib import _jax

    return _jax.mlir.refine_polymorphic_shapes(bytecode)


def initialize_lapack() -> None:
    """JAX does this as it lowers a factorisation. Without it, XLA crashes on one read from text."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()


def make_cpu_client() -> Any:
    """JAX hands out only the client of its own CPU platform, which may not be there."""
    from jaxlib import xla_client

    return xla_client.make_cpu_client(num_devices=1)


def device_list(devices: Any) -> Any:
    """`compile_and_load` takes callbacks only with its devices in this class."""
    from jaxlib import xla_client

    return xla_client.DeviceList(tuple(devices))


def quick_device_put() -> Any:
    """What `jax.device_put` ends in. The public call takes 25 times as long for a small array."""
    from jaxlib import xla_client

    return xla_client.batched_device_put


__all__ = [
    "chlo",
    "dialect_modules",
    "inlined_func_call",
    "mhlo",
    "register_dialects",
    "rewrite",
    "sdy",
]
