"""Lets text give our own ops their attributes as properties, `<{...}>`, as registered ops print."""

import contextlib
import re

from jaxlib.mlir import ir

from ..ir.ops import operands, walk

_OWN_OP = r'"(?:mps|mlx|transform)\.[\w.]+"\s*\([^()]*\)\s*'
_WITH_PROPERTIES = re.compile(_OWN_OP + r"<\{")
_PRINTED = re.compile(r'[^"]*' + _WITH_PROPERTIES.pattern)


def has_own_properties(text: str) -> bool:
    return _WITH_PROPERTIES.search(text) is not None


def properties_to_attributes(module: ir.Module) -> None:
    """The bindings can neither list nor clear the properties of an unregistered op."""
    for op in walk(module.operation):
        if op.operation.name.startswith(("mps.", "mlx.", "transform.")):
            text = op.get_asm(use_local_scope=True, skip_regions=True, assume_verified=True)
            if found := _PRINTED.match(text):
                _rebuild(op, _leading_dictionary(text[found.end() - 1 :]))


def _leading_dictionary(text: str) -> ir.DictAttr:
    for end in re.finditer(r"\}>", text):
        with contextlib.suppress(ir.MLIRError):  # That one closed something inside.
            return ir.DictAttr(ir.Attribute.parse(text[: end.start() + 1]))
    raise AssertionError(f"MLIR cannot read what it printed: {text}")


def _rebuild(op: ir.OpView, properties: ir.DictAttr) -> None:
    named = [held[i] for held in (op.attributes, properties) for i in range(len(held))]
    rebuilt = ir.Operation.create(
        op.operation.name,
        [result.type for result in op.results],
        operands(op),
        {each.name: each.attr for each in named},
        regions=len(op.regions),
        loc=op.location,
        ip=ir.InsertionPoint(op),
    )
    for old_region, new_region in zip(op.regions, rebuilt.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(new_region)
    for old, new in zip(op.results, rebuilt.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()
