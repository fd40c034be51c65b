"""Reads and writes Shardy's annotations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ....ir.bindings import sdy
from ....ir.ops import attr

SHARDING, RULE = "sdy.sharding", "sdy.sharding_rule"

Axes = tuple[str, ...]


class Sharding(NamedTuple):
    """The axes of a mesh that divide each dimension, the major one first."""

    mesh: str
    dimensions: tuple[Axes, ...]

    @classmethod
    def read(cls, attribute: ir.Attribute) -> "Sharding":
        """Parts of axes are left out, with all that follows them in a dimension."""
        sharding, dimensions = sdy.TensorShardingAttr(attribute), []
        for dimension in sharding.dimension_shardings:
            names = []
            for axis in map(sdy.AxisRefAttr, sdy.DimensionShardingAttr(dimension).axes):
                if axis.sub_axis_info is not None:
                    break
                names.append(axis.name)
            dimensions.append(tuple(names))
        return cls(ir.FlatSymbolRefAttr(sharding.mesh_or_ref).value, tuple(dimensions))

    def attribute(self) -> ir.Attribute:
        dimensions = [
            sdy.DimensionShardingAttr.get(list(map(sdy.AxisRefAttr.get, axes)), True)
            for axes in self.dimensions
        ]
        return sdy.TensorShardingAttr.get(self.mesh, dimensions)

    @property
    def divides(self) -> bool:
        return any(self.dimensions)


def replicated(mesh: str, value: ir.Value) -> Sharding:
    return Sharding(mesh, ((),) * len(shape_of(value)))


def shape_of(value: ir.Value) -> Sequence[int]:
    """A token counts as a scalar."""
    return getattr(value.type, "shape", ())


class Mesh(NamedTuple):
    sizes: dict[str, int]
    # The devices in row-major order, unless they are 0, 1, 2 and so on.
    devices: list[int]

    def dividing(self, size: int, axes: Axes) -> Axes:
        """As many of the first axes as divide `size` evenly."""
        while axes and (not size or size % math.prod(self.sizes[axis] for axis in axes)):
            axes = axes[:-1]
        return axes

    def tiles(self, sharding: Sharding) -> np.ndarray:
        """For each device, the position of its tile."""
        count = math.prod(self.sizes.values())
        grid = np.unravel_index(np.argsort(self.devices or range(count)), [*self.sizes.values()])
        along = dict(zip(self.sizes, grid, strict=True))
        tiles = np.zeros((count, len(sharding.dimensions)), np.int64)
        for dimension, axes in enumerate(sharding.dimensions):
            for axis in axes:
                tiles[:, dimension] = tiles[:, dimension] * self.sizes[axis] + along[axis]
        return tiles


def meshes_of(module: ir.Module) -> dict[str, Mesh]:
    found = {}
    for op in module.body.operations:
        if op.operation.name == "sdy.mesh":
            mesh = sdy.MeshAttr(op.attributes["mesh"])
            sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)}
            found[attr(op, "sym_name")] = Mesh(sizes, list(mesh.device_ids))
    return found


def per_value(attribute: ir.Attribute) -> list[ir.Attribute]:
    return list(sdy.TensorShardingPerValueAttr(attribute).shardings)


def result_annotations(op: ir.OpView) -> list[ir.Attribute]:
    """One for each result, or none."""
    attributes = op.attributes
    if op.operation.name.startswith("sdy."):
        for name in ("sharding", "out_sharding"):
            if name in attributes:
                return [attributes[name]]
        if "out_shardings" in attributes:
            return per_value(attributes["out_shardings"])
    return per_value(attributes[SHARDING]) if SHARDING in attributes else []


def annotate_results(op: ir.OpView, shardings: Sequence[Sharding]) -> None:
    attributes = [sharding.attribute() for sharding in shardings]
    if op.operation.name == "sdy.reshard":
        op.attributes["sharding"] = attributes[0]
    else:
        op.attributes[SHARDING] = sdy.TensorShardingPerValueAttr.get(attributes)


def annotation_of(value: ir.Value) -> ir.Attribute | None:
    owner = value.owner
    if not isinstance(owner, ir.Block):
        found = result_annotations(owner)
        return found[ir.OpResult(value).result_number] if found else None
    op, number = owner.owner, ir.BlockArgument(value).arg_number
    match op.operation.name:
        case "func.func" if "arg_attrs" in op.attributes:
            marks = op.attributes["arg_attrs"][number]
            return marks[SHARDING] if SHARDING in marks else None  # noqa: SIM401
        case "stablehlo.while":
            return annotation_of(op.results[number])
        case "sdy.manual_computation":
            whole = Sharding.read(per_value(op.attributes["in_shardings"])[number])
            manual = set(sdy.ManualAxesAttr(op.attributes["manual_axes"]))
            free = tuple(tuple(a for a in axes if a not in manual) for axes in whole.dimensions)
            return Sharding(whole.mesh, free).attribute()
    return None


def is_unreduced(annotation: ir.Attribute | None) -> bool:
    """Whether each device holds a summand of the value."""
    return annotation is not None and bool(sdy.TensorShardingAttr(annotation).unreduced_axes)


def sharding_of(value: ir.Value) -> Sharding | None:
    """None if every device holds all of it."""
    annotation = annotation_of(value)
    sharding = None if annotation is None else Sharding.read(annotation)
    return sharding if sharding and sharding.divides else None


def reshard(value: ir.Value, sharding: Sharding) -> ir.Value:
    attributes = {"sharding": sharding.attribute()}
    return ir.Operation.create("sdy.reshard", [value.type], [value], attributes).result
