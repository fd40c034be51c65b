"""Turns the composites that stand for CHLO ops back into those ops.

A portable artifact cannot hold CHLO, so XLA's serializer writes `chlo.erf` as a composite of that
name around a polynomial. MLX has calls for these ops, and the fusions look for them.
"""

from jaxlib.mlir import ir

from ...ir.ops import attr, functions, walk

_UNARY = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "erf_inv", "erfc", "sinh")
_RESTORED = frozenset(f"chlo.{name}" for name in (*_UNARY, "digamma", "lgamma", "top_k"))


def restore_chlo(module: ir.Module) -> None:
    # The decompositions are named after their ops, which spares most modules the walk.
    if not any(name.startswith("chlo.") for name in functions(module)):
        return
    for op in walk(module):
        if op.operation.name == "stablehlo.composite" and attr(op, "name") in _RESTORED:
            _restore(op)


def _restore(composite: ir.OpView) -> None:
    restored = ir.Operation.create(
        attr(composite, "name"),
        results=[result.type for result in composite.results],
        operands=list(composite.operands),
        attributes={a.name: a.attr for a in attr(composite, "composite_attributes", ())},
        loc=composite.location,
        ip=ir.InsertionPoint(composite),
    )
    try:
        restored.verify()
    except ir.MLIRError:  # It only shares the name, so its decomposition says what it means.
        restored.erase()
        return
    for old, new in zip(composite.results, restored.results, strict=True):
        old.replace_all_uses_with(new)
    composite.erase()
