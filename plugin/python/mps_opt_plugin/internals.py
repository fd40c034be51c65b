"""Every private import from jax and jaxlib, each with its reason."""

import dataclasses
import os

from jax._src import xla_bridge

# jaxlib exports no array of a platform that it does not know, so its methods are wrapped.
from jax._src.array import ArrayImpl

# The primitives behind the callbacks have no public names.
from jax._src.callback import io_callback_p, pure_callback_p
from jax._src.checkify import check_p
from jax._src.debugging import debug_callback_p, debug_print_p

# `jax.distributed.initialize` refuses to run once JAX has begun to start its backends.
from jax._src.distributed import global_state as coordination

# Only the private module offers this option as a context manager.
from jax._src.config import threefry_gpu_kernel_lowering  # isort: skip

# JAX has no public way to read a lowering rule, or to declare that a platform honours donation.
from jax._src.interpreters.mlir import _lowerings as common_rules
from jax._src.interpreters.mlir import _platform_specific_lowerings as rules_by_platform
from jax._src.interpreters.mlir import _platforms_with_donation as platforms_with_donation

# `xla_bridge.register_plugin` would log a warning in every JAX program, on any platform.
from jax._src.xla_bridge import make_pjrt_c_api_client

# PJRT passes the first three as protos, which only jaxlib can read and write.
from jaxlib.xla_client import (
    CompileOptions,
    DeviceAssignment,
    OpSharding,
    load_pjrt_plugin_with_c_api,
)

CALLBACK_PRIMITIVES = (check_p, debug_callback_p, debug_print_p, io_callback_p, pure_callback_p)


def start_backend(name: str) -> None:
    """Call while JAX starts its backends. The only other way is to change `jax_platforms`."""
    xla_bridge._backends[name] = xla_bridge._init_backend(name)


def keep_backend(name: str) -> None:
    """JAX gets the backend that has been started, if it comes to start that platform too."""
    started, factories = xla_bridge._backends[name], xla_bridge._backend_factories
    factories[name] = dataclasses.replace(factories[name], factory=lambda: started)


def start_coordination(address: str, count: int, rank: int, heartbeat_seconds: int) -> None:
    coordination.initialize(
        address,
        count,
        rank,
        cluster_detection_method="deactivate",
        # By default it would listen on every interface.
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        heartbeat_timeout_seconds=heartbeat_seconds,
    )


def abandon_coordination() -> list[object]:
    """Keeps JAX from shutting it down. Freeing what this returns would do that too."""
    parts = [coordination.preemption_sync_manager, coordination.client, coordination.service]
    coordination.preemption_sync_manager = coordination.client = coordination.service = None
    return parts


__all__ = [
    "CALLBACK_PRIMITIVES",
    "ArrayImpl",
    "CompileOptions",
    "DeviceAssignment",
    "OpSharding",
    "common_rules",
    "coordination",
    "load_pjrt_plugin_with_c_api",
    "make_pjrt_c_api_client",
    "platforms_with_donation",
    "rules_by_platform",
    "threefry_gpu_kernel_lowering",
]
