"""The lowering of packed weights. Tuning then moves the unpacking into the calls that use them."""

from ....dialects import mlx
from ..driver import lowers

lowers("mps.dequantize")(mlx.dequantize)
