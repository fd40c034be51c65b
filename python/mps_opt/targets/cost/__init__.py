"""What a program of MLX calls costs on a target, counted without running it.

The model replays what MLX does: it builds the lazy graph (`graph`, `calls`), fuses it as
`mx.compile` does (`fuser`), and evaluates it in MLX's order (`memory`). docs/cost.md says more.
"""

from . import calls as _calls  # noqa: F401  Registers the rules.
from . import distributed as _distributed  # noqa: F401
from . import gradients as _gradients  # noqa: F401
from . import kernels as _kernels  # noqa: F401
from .figures import Cost, Item
from .graph import Call, Work, costs
from .model import cost_of, cost_of_body, cost_of_ops, itemize

__all__ = [
    "Call",
    "Cost",
    "Item",
    "Work",
    "cost_of",
    "cost_of_body",
    "cost_of_ops",
    "costs",
    "itemize",
]
