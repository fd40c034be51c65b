"""Whether a module is to have generated kernels."""

from jaxlib.mlir import ir

from .... import settings
from ....errors import MpsOptError
from ....ir.symbolic import has_symbols


def kernel_policy(module: ir.Module, asked: str = "") -> str:
    """`auto`, `always` or `never`: what was asked for, or else MPS_OPT_GENERATE_KERNELS."""
    if asked not in ("", *settings.POLICIES):
        raise MpsOptError(f"`generate` must be auto, always or never; got '{asked}'")
    # A kernel's text holds its sizes.
    return "never" if has_symbols(module) else asked or settings.kernel_policy()
