"""Decides which patterns each op is worth in a sweep."""

from jaxlib.mlir import ir

from ..ir.moves import TRANSPARENT
from ..ir.ops import listed, operations, short_name
from .anchors import Anchor, Paths

EVERYTHING = -1
# How many ops downstream a rewrite may let another apply.
_REACH = 32
_DECODERS = ("convert", "dot_general")

# An op's name, results and operands. MLIR erases ops unseen, so these values may only be compared.
_Key = tuple[str, tuple[ir.Value, ...], tuple[ir.Value, ...]]


def _key_of(op: ir.OpView | ir.Operation) -> _Key:
    return short_name(op.name), tuple(listed(op.results)), tuple(listed(op.operands))


def _is_wide_float(tensor: ir.Type) -> bool:
    element = getattr(tensor, "element_type", None)
    return isinstance(element, ir.FloatType) and element.width > 8


def bits_of_pattern(paths: Paths, anchor: Anchor) -> int:
    return paths.field(anchor) << 1 or 1


class Agenda:
    """A pattern is tried below its anchor. An op is tried again near a change or after a near miss.

    The bits of an op share one with those of each pattern that it is worth.
    """

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._planned: dict[_Key, int] = {}
        self._declined: set[_Key] = set()

    def bits_of_op(self, op: ir.OpView) -> int:
        """An op that has changed during the sweep is worth any pattern."""
        return self._planned.get(_key_of(op), EVERYTHING)

    def try_again(self, op: ir.OpView) -> None:
        self._declined.add(_key_of(op))

    def plan(self, module: ir.Module) -> None:
        earlier, after = self._planned, self._paths.after
        keys = list(map(_key_of, operations(module.operation)))
        changed = earlier.keys() ^ keys if earlier else ()
        # Patterns ask who else reads a value, so that counts as a change too.
        near = {x: _REACH for _, results, operands in changed for x in (*results, *operands)}
        bits: dict[ir.Value, int] = {}
        self._planned, codes = {}, after("codes", 0)
        for key in keys:
            name, results, operands = key
            read = left = 0
            for x in operands:
                read |= bits.get(x, 0)
                if near:
                    left = max(left, near.get(x, 0))
            if name in _DECODERS and not all(_is_wide_float(x.type) for x in operands):
                read |= codes
            elif name == "multiply" and operands[0] == operands[1]:
                name = "square"
            own, left = after(name, read), left - (name not in TRANSPARENT)
            for x in results:
                bits[x] = own
                if near and (left := near.get(x, left)) > 0:
                    near[x] = left
            is_due = not earlier or left > 0 or key in self._declined
            self._planned[key] = own << 1 | 1 if is_due else 0
        self._declined = set()
