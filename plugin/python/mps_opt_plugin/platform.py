"""Tells JAX that the platform exists."""

import atexit
import importlib
from importlib import metadata
from typing import Any

import jax
from jax.extend.backend import register_backend_factory
from jaxlib.mlir.dialects import stablehlo

from . import PLATFORM, _pjrt, internals, processes

# The CPU's priority is 0, so the platform is the default only when the user names it.
PRIORITY = -10


class _LastAtExit:
    """`atexit` drops its arguments after the last handler, and any handler may still use JAX."""

    def __del__(self) -> None:
        _pjrt.prepare_for_exit()


def register() -> None:
    version = f"mps-opt {metadata.version('mps-opt-plugin')}"
    # The compiler reads modules with this very jaxlib, so no op needs an older spelling.
    newest = [int(part) for part in stablehlo.get_current_version().split(".")]
    internals.load_pjrt_plugin_with_c_api(PLATFORM, _pjrt.api(version, newest))
    register_backend_factory(PLATFORM, _make_client, priority=PRIORITY)
    internals.platforms_with_donation.append(PLATFORM)
    atexit.register(id, _LastAtExit())


def _requested_platforms() -> list[str]:
    return (jax.config.values["jax_platforms"] or "").split(",")


def _make_client() -> Any:
    if PLATFORM not in (requested := _requested_platforms()):
        return internals.make_pjrt_c_api_client(PLATFORM)
    # A broken installation should fail here, and not inside the program's first op.
    importlib.import_module(".backend", __package__)
    has_joined = processes.join()
    client = internals.make_pjrt_c_api_client(PLATFORM)
    if "cpu" not in requested[: requested.index(PLATFORM)]:
        # Callbacks get their arguments on the CPU backend, and programs stage data there.
        internals.start_backend("cpu")
        internals.keep_backend("cpu")
    if has_joined:
        processes.coordinate()
    return client
