"""What kinds of op a module holds. One walk spares one to each step of reading that has no work."""

from jaxlib.mlir import ir

from ..ir.ops import operations
from .limits import check_regions


class Survey:
    """It keeps no op, so it outlives their erasure. Refuses regions that are nested too deep."""

    def __init__(self, module: ir.Module) -> None:
        ops = operations(module.operation)
        check_regions([op for op in ops if len(op.regions)])
        kinds = {(op.name, *op.attributes.keys()) for op in ops}
        self.names = {name for name, *_ in kinds}
        # The name of an op, and that of one of its attributes.
        self.attributes = {(name, key) for name, *keys in kinds for key in keys}

    def has(self, *prefixes: str) -> bool:
        """Whether the name of some op starts with one of these."""
        return any(name.startswith(prefixes) for name in self.names)
