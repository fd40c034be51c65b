"""What kinds of op a module holds. One walk spares one to each step of reading that has no work."""

from jaxlib.mlir import ir

from .limits import check_regions


class Survey:
    """It keeps no op, so it outlives their erasure. Refuses regions that are nested too deep."""

    def __init__(self, module: ir.Module) -> None:
        kinds: set[tuple[str, ...]] = set()
        holders: list[ir.Operation] = []
        advance = ir.WalkResult.ADVANCE

        def visit(op: ir.Operation) -> ir.WalkResult:
            kinds.add((op.name, *op.attributes.keys()))
            if len(op.regions):
                holders.append(op)
            return advance

        for outermost in module.body.operations:
            outermost.operation.walk(visit)
        check_regions(holders)
        self.names = {name for name, *_ in kinds}
        # The name of an op, and that of one of its attributes.
        self.attributes = {(name, key) for name, *keys in kinds for key in keys}

    def has(self, *prefixes: str) -> bool:
        """Whether the name of some op starts with one of these."""
        return any(name.startswith(prefixes) for name in self.names)
