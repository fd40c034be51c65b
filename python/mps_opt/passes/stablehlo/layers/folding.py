"""Replaces the layers of a stack with one, which stands for all, and later copies it out again.

That layer stays in the function, so it sees the masks and tables that all layers share. A marker in
front gives it what differs between layers, and one behind gives the results of all of them. No
pattern knows these ops, so whatever it does between them is right for every layer.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from jaxlib.mlir import ir

from ....analysis.loops import may_have_effects
from ....dialects.access import SPECS
from ....ir.constants import CONSTANT_OPS
from ....ir.ops import LAYER_MARKER, listed, operations
from .listing import Column, Listing, Part, outer_uses
from .wiring import Stack, Wiring

Stretches = list[list[ir.OpView]]
# The copies of fewer layers cost little.
FEWEST_CONDENSED = 8


class Layer(NamedTuple):
    """A part of the folded layer. `end` takes its outputs, and gives those of all layers."""

    ops: list[ir.OpView]
    # What it reads of the layer before, and what the next one reads of it.
    taken: list[ir.Value]
    handed_on: list[ir.Value]
    end: ir.OpView


# Gives what is to be copied for each part.
Condense = Callable[[list[Layer]], Stretches]


class _Sources:
    """Where the ops of each layer stand in the user's code. Scopes name the layer."""

    def __init__(self, listing: Listing, part: Part) -> None:
        def locations(start: int) -> list[ir.Location]:
            return [op.location for op in listing.ops[start : start + part.length]]

        first = locations(part.starts[0])
        differ = first != locations(part.starts[-1])
        self._by_layer = list(map(locations, part.starts)) if differ else []
        self._places = {location.attr: at for at, location in enumerate(first)} if differ else {}
        ops = listing.ops[part.starts[0] : part.starts[0] + part.length]
        self._calls = [at for at, op in enumerate(ops) if op.name == "func.call"]

    def of(self, ops: list[ir.OpView]) -> Iterator[list[ir.Location]]:
        """For each op, its location in each layer, or none if that is the same for all."""
        last = 0
        for op in ops:
            if (at := self._places.get(op.location.attr)) is None:  # It was inlined.
                later = self._calls[bisect.bisect_left(self._calls, last) :]
                at = later[0] if later else last
            last = at
            yield [locations[at] for locations in self._by_layer]


class _FoldedPart(NamedTuple):
    """Values are known by their numbers in the listing. Layer 0 is the one that stays."""

    # The layers in the order of the program.
    order: range
    # What the marker in front reads and gives, and what the one behind reads and gives. The
    # function's arguments are always there, and so need no reader.
    inputs: list[int]
    parameters: list[Column]
    outputs: list[Column]
    given: list[int]
    sources: _Sources


class Folded:
    """Folds a stack. `name` tells its markers from those of other stacks."""

    def __init__(self, listing: Listing, stack: Stack, name: str) -> None:
        self._name, self._parts = name, list[_FoldedPart]()
        self._kept = stack.kept
        # How many of its ops are left, with those of a first layer that differs.
        self.size = (stack.kept + 2) * sum(part.length for part in stack.parts)
        folded = [part.of_layers(stack.kept, len(part.starts)) for part in stack.parts]
        inside = {value for part in folded for value in part.results(listing).ravel().tolist()}
        parameters: dict[Column, ir.Value] = {}
        results: dict[int, ir.Value] = {}
        needed = set(listing.reads[stack.outside_reads].tolist())
        for whole, part, wiring in zip(stack.parts, folded, stack.wirings, strict=True):
            self._add_part(listing, whole, part, wiring, inside, needed, parameters, results)
        reader, uses = -1, []
        for read in stack.outside_reads:
            if listing.readers[read] != reader:
                reader = listing.readers[read]
                uses = outer_uses(listing.ops[reader])
            user, position = uses[read - listing.first_read[reader]]
            user.operands[position] = results[listing.reads[read]]
        for part in reversed(folded):
            for start in sorted(part.starts[1:].tolist(), reverse=True):
                for op in reversed(listing.ops[start : start + part.length]):
                    op.erase()

    def _add_part(
        self,
        listing: Listing,
        whole: Part,
        part: Part,
        wiring: Wiring,
        inside: set[int],
        needed: set[int],
        parameters: dict[Column, ir.Value],
        results: dict[int, ir.Value],
    ) -> None:
        def mark(role: str, at: int, reads: list[int], gives: list[int]) -> ir.OpView:
            key = {"key": ir.StringAttr.get(f"{self._name} {len(self._parts)} {role}")}
            types, operands = [values[n].type for n in gives], [values[n] for n in reads]
            place = ir.InsertionPoint(listing.ops[at])
            return ir.Operation.create(LAYER_MARKER, types, operands, key, ip=place)

        values, first = listing.values, part.starts[0]
        new = [c for c in dict.fromkeys(wiring.parameters.values()) if c not in parameters]
        outer = {value for column in new for value in column} - inside
        inputs = sorted(value for value in outer if value >= listing.argument_count)
        outputs = list(map(tuple, part.results(listing)[:, wiring.outputs].T.tolist()))
        given = [value for column in outputs for value in column if value in needed]

        spans = []
        if self._kept:
            at = whole.starts[: self._kept].max()
            spans.append((mark("witness", at, [], []), mark("witnessed", at + part.length, [], [])))
        begin = mark("begin", part.starts.min(), inputs, [column[0] for column in new])
        end = mark("end", part.starts.max() + part.length, [c[0] for c in outputs], given)
        for op in listing.hoisted:
            for front, back in (*spans, (begin, end)):
                if front.is_before_in_block(op) and op.is_before_in_block(back):
                    op.move_before(front)

        parameters.update(zip(new, begin.results, strict=True))
        results.update(zip(given, end.results, strict=True))
        uses = [use for op in listing.ops[first : first + part.length] for use in outer_uses(op)]
        for read, column in wiring.parameters.items():
            user, position = uses[read]
            user.operands[position] = parameters[column]
        order = range(len(part.starts))[:: 1 if first < part.starts[1] else -1]
        self._parts.append(_FoldedPart(order, inputs, new, outputs, given, _Sources(listing, part)))

    def unfold(self, block: ir.Block, dialect: str, condense: Condense | None) -> bool:
        """Declines if the folded layer has other ops than the witness has in its real place."""
        layers, witnesses = self._stretches(block)
        if (own := _own_ops(layers)) is None:
            return False
        for witness, ops in zip(witnesses, own, strict=False):
            if _census(witness[1:-1], dialect) != _census(ops, dialect):
                return False
        # A witness means that the edges may matter.
        if condense and not self._kept and len(self._parts[0].order) >= FEWEST_CONDENSED:
            own = condense(list(map(_layer, self._parts, layers, own)))
        self._copy_out(block, layers, witnesses, own)
        return True

    def put_back(self, block: ir.Block) -> None:
        """Unfolds a layer that nothing has rewritten."""
        layers, witnesses = self._stretches(block)
        self._copy_out(block, layers, witnesses, [ops[1:-1] for ops in layers])

    def _stretches(self, block: ir.Block) -> tuple[Stretches, Stretches]:
        """The ops of each part, and those of its witness, with the markers around them."""
        ops = list(block.operations)
        places = {
            op.attributes["key"].value: at for at, op in enumerate(ops) if op.name == LAYER_MARKER
        }

        def between(first: str, last: str) -> Stretches:
            names = [f"{self._name} {index}" for index in range(len(self._parts))]
            return [ops[places[f"{n} {first}"] : places[f"{n} {last}"] + 1] for n in names]

        return between("begin", "end"), between("witness", "witnessed") if self._kept else []

    def _copy_out(
        self, block: ir.Block, layers: Stretches, witnesses: Stretches, own: Stretches
    ) -> None:
        values: dict[int, ir.Value] = dict(enumerate(block.arguments))
        copies: list[dict[ir.Value, ir.Value]] = [{} for _ in self._parts[0].order]
        for part, (begin, *_, end), ops in zip(self._parts, layers, own, strict=True):
            _copy_part(part, begin, ops, end, values, copies)
        # A later part may have read an earlier one's marker.
        for part, (begin, *_, end) in zip(self._parts[::-1], layers[::-1], strict=True):
            for result, number in zip(end.results, part.given, strict=True):
                result.replace_all_uses_with(values[number])
            end.erase()
            for parameter in begin.results:
                parameter.replace_all_uses_with(copies[0][parameter])
            begin.erase()
        for first, *_, last in witnesses:
            first.erase()
            last.erase()


def _layer(part: _FoldedPart, stretch: list[ir.OpView], own: list[ir.OpView]) -> Layer:
    (begin, *_, end), chain = stretch, itertools.chain
    carried = set(chain(*part.outputs)) & set(chain(*part.parameters))

    def among_them(values: Iterable[ir.Value], columns: list[Column]) -> list[ir.Value]:
        return [x for x, column in zip(values, columns, strict=True) if column[1] in carried]

    taken = among_them(begin.results, part.parameters)
    return Layer(own, taken, among_them(end.operands, part.outputs), end)


def _own_ops(stretches: Stretches) -> Stretches | None:
    """The ops of each part that every layer needs a copy of. Those that all share move in front.

    None if a pass has moved a reader of their values out from between the markers.
    """
    varying: set[ir.Value] = set()
    own, reads = list[list[ir.OpView]](), 0
    for begin, *ops, end in stretches:
        varying.update(begin.results)
        own.append([])
        for op in ops:
            count = sum(user.operands[n] in varying for user, n in outer_uses(op))
            spec = SPECS.get(op.name)
            if count or (may_have_effects(op) if spec is None else not spec.pure):
                own[-1].append(op)
                varying.update(op.results)
            else:
                op.move_before(begin)
            reads += count
        reads += sum(value in varying for value in end.operands)
    return own if reads == sum(1 for value in varying for _ in value.uses) else None


def _census(ops: list[ir.OpView], dialect: str) -> Counter[Hashable]:
    everything = [*ops, *(inner for op in ops if len(op.regions) for inner in operations(op))]
    return Counter(
        (op.name, *(x.type for x in op.operands), *op.attributes.items())
        for op in everything
        if op.name.startswith(dialect) and op.name not in CONSTANT_OPS
    )


def _copy_part(
    part: _FoldedPart,
    begin: ir.OpView,
    ops: list[ir.OpView],
    end: ir.OpView,
    values: dict[int, ir.Value],
    copies: list[dict[ir.Value, ir.Value]],
) -> None:
    """`copies` says what stands for each value of layer 0 in each layer."""
    values.update(zip(part.inputs, begin.operands, strict=True))
    parameters, outputs = list(begin.results), list(end.operands)
    plan = [
        (op, [user.operands[n] for user, n in outer_uses(op)], listed(op.results), locations)
        for op, locations in zip(ops, part.sources.of(ops), strict=True)
    ]
    # The copies of a backward pass come before layer 0.
    place = ir.InsertionPoint(end if part.order.step > 0 else begin)
    for layer in part.order:
        copy = copies[layer]
        copy.update(zip(parameters, [values[c[layer]] for c in part.parameters], strict=True))
        for op, reads, results, locations in plan if layer else ():
            clone = op.clone(place)
            for (user, position), value in zip(outer_uses(clone), reads, strict=True):
                if (own := copy.get(value)) is not None:
                    user.operands[position] = own
            copy.update(zip(results, listed(clone.results), strict=True))
            if locations:
                clone.location = locations[layer]
        for column, value in zip(part.outputs, outputs, strict=True):
            values[column[layer]] = copy.get(value, value)
