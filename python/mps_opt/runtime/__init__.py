"""Executes emitted source on MLX."""

from . import device

device.limit_buffer_cache()
device.warn_of_slow_installation()
