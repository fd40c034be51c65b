"""What the source of a sharded program needs in order to run without mps-opt."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxlib.mlir import ir

from ..ir.collectives import process_count

if TYPE_CHECKING:
    from .function import Globals

WORLD = "_world"

_LOAD_SHARE = '''
def _load_share(file, **options):
    """`mx.load` for this process. The file has each part of a weight as `name#ranks`."""
    rank, own = str(_world.group({processes}).rank()), {{}}
    for label, array in mx.load(file, **options).items():
        name, is_divided, ranks = label.rpartition("#")
        if not (is_divided and ranks.replace(",", "").isdigit()):
            own[label] = array
        elif rank in ranks.split(","):
            own[name] = array
    return own
'''


@functools.cache
def world_helper() -> str:
    """The text of world.py, which is read and not imported, since the compiler does without MLX."""
    text = Path(__file__).with_name("world.py").read_text(encoding="utf-8")
    return f"{text[text.index('class World') :]}\n\n{WORLD} = World()"


def weight_loader(shared: "Globals", modules: Sequence[ir.Module]) -> str:
    """The name of the function with which an export of these modules reads its file."""
    if (processes := max(map(process_count, modules))) == 1:
        return "mx.load"
    shared.helpers[_LOAD_SHARE.format(processes=processes)] = None
    shared.called.add(f"{WORLD}.group")
    return "_load_share"
