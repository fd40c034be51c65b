"""Prints MLX-call IR as Python."""

from . import host as _host  # noqa: F401  Registers its printer.
from .program import Program, emit

__all__ = ["Program", "emit"]
