"""Switches that are read from the environment, at the time of use."""

import os
import sys
from pathlib import Path

from .errors import MpsOptError

POLICIES = ("auto", "always", "never")

# The switches that cannot change what a module compiles to, by the start of their names.
_RUNTIME_SWITCHES = (
    "MPS_OPT_CACHE_LIMIT_BYTES",
    "MPS_OPT_COMPILE_KERNELS",
    "MPS_OPT_DISK_CACHE",
    "MPS_OPT_GPU_CAPTURE",
    "MPS_OPT_MAX_VARIANTS",
    "MPS_OPT_NO_OPENBLAS",
    "MPS_OPT_PEER_TIMEOUT",
    "MPS_OPT_PROFILE",
    "MPS_OPT_TRACEBACK",
    "MPS_OPT_WIRED_LIMIT_BYTES",
)


def optimization_disabled() -> bool:
    return _is_on("MPS_OPT_NO_OPTIMIZE")


def disabled_patterns() -> frozenset[str]:
    names = os.environ.get("MPS_OPT_DISABLE_PATTERNS", "").split(",")
    return frozenset(filter(None, map(str.strip, names)))


def default_target() -> str:
    return os.environ.get("MPS_OPT_TARGET") or "auto"


def placement(chosen: str | None, default: str) -> str:
    """The caller's choice, or else the variable's, or else the default of this way in."""
    name = "placement" if chosen is not None else "MPS_OPT_PLACEMENT"
    value = chosen if chosen is not None else os.environ.get(name) or default
    if value not in ("auto", "mlx"):
        raise MpsOptError(f"{name} must be auto or mlx; got '{value}'")
    return value


def dump_directory() -> Path | None:
    folder = os.environ.get("MPS_OPT_DUMP_IR")
    return Path(folder).expanduser() if folder else None


def profile_wanted() -> bool:
    return _is_on("MPS_OPT_PROFILE")


def trace_path() -> Path | None:
    """Absolute, since the program may change its directory before the trace is written."""
    path = os.environ.get("MPS_OPT_PROFILE", "")
    return None if path in ("", "0", "1") else Path(path).expanduser().absolute()


def tracebacks_wanted() -> bool:
    return _is_on("MPS_OPT_TRACEBACK")


def compiler_switches() -> list[tuple[str, str]]:
    """Every switch that may change what a module compiles to."""
    ours = (item for item in os.environ.items() if item[0].startswith("MPS_OPT_"))
    return sorted(item for item in ours if not item[0].startswith(_RUNTIME_SWITCHES))


def compile_policy() -> str:
    return _policy("MPS_OPT_COMPILE_KERNELS")


def kernel_policy() -> str:
    return _policy("MPS_OPT_GENERATE_KERNELS")


def _policy(name: str) -> str:
    policy = os.environ.get(name) or "auto"
    if policy not in POLICIES:
        raise MpsOptError(f"{name} must be auto, always or never; got '{policy}'")
    return policy


def openblas_wanted() -> bool:
    return not _is_on("MPS_OPT_NO_OPENBLAS")


def buffer_cache_limit() -> int | None:
    return _byte_count("MPS_OPT_CACHE_LIMIT_BYTES")


def variant_limit() -> int:
    """How many compiled variants of one function stay in memory."""
    text = os.environ.get("MPS_OPT_MAX_VARIANTS") or "128"
    if not (text.isdecimal() and len(text) < 19 and int(text)):
        raise MpsOptError(f"MPS_OPT_MAX_VARIANTS must be a positive number; got '{text}'")
    return int(text)


def wired_limit() -> int | None:
    return _byte_count("MPS_OPT_WIRED_LIMIT_BYTES")


def gpu_capture_path() -> str | None:
    return os.environ.get("MPS_OPT_GPU_CAPTURE") or None


def disk_cache_limit() -> int:
    limit = _byte_count("MPS_OPT_DISK_CACHE_BYTES")
    return 512 << 20 if limit is None else limit


def disk_cache_directory() -> Path:
    if folder := os.environ.get("MPS_OPT_DISK_CACHE_DIR"):
        return Path(folder).expanduser()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "mps-opt"


def _is_on(name: str) -> bool:
    return os.environ.get(name, "") not in ("", "0")


def _byte_count(name: str) -> int | None:
    text = os.environ.get(name, "")
    if text and not (text.isdecimal() and len(text) < 19):
        raise MpsOptError(f"{name} must be a number of bytes; got '{text}'")
    return int(text) if text else None
