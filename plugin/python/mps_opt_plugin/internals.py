"""Every private import from jax and jaxlib, each with its reason."""

from jax._src import xla_bridge

# jaxlib exports no array of a platform that it does not know, so its methods are wrapped.
from jax._src.array import ArrayImpl

# The primitives behind the callbacks have no public names.
from jax._src.callback import io_callback_p, pure_callback_p
from jax._src.checkify import check_p
from jax._src.debugging import debug_callback_p, debug_print_p

# Only the private module offers this option as a context manager.
from jax._src.config import threefry_gpu_kernel_lowering  # isort: skip

# JAX has no public way to read a lowering rule, or to declare that a platform honours donation.
from jax._src.interpreters.mlir import _lowerings as common_rules
from jax._src.interpreters.mlir import _platform_specific_lowerings as rules_by_platform
from jax._src.interpreters.mlir import _platforms_with_donation as platforms_with_donation

# `xla_bridge.register_plugin` would log a warning in every JAX program, on any platform.
from jax._src.xla_bridge import make_pjrt_c_api_client
from jaxlib.xla_client import load_pjrt_plugin_with_c_api

CALLBACK_PRIMITIVES = (check_p, debug_callback_p, debug_print_p, io_callback_p, pure_callback_p)


def start_backend(name: str) -> None:
    """Call while JAX starts its backends. The only other way is to change `jax_platforms`."""
    xla_bridge._backends[name] = xla_bridge._init_backend(name)


__all__ = [
    "CALLBACK_PRIMITIVES",
    "ArrayImpl",
    "common_rules",
    "load_pjrt_plugin_with_c_api",
    "make_pjrt_c_api_client",
    "platforms_with_donation",
    "rules_by_platform",
    "threefry_gpu_kernel_lowering",
]
