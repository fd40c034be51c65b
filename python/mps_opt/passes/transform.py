"""Writes, runs and removes transform scripts, which apply patterns by name."""

import difflib
import functools
import re
from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from ..dialects.transform import ENTRY, HANDLE, PATTERN_PREFIX
from ..errors import InvalidModuleError, MpsOptError
from ..ir.locations import describe
from ..ir.ops import attr, blocks, body
from ..ir.scripts import MARKER, scripts
from ..rewrite.driver import Pattern
from ..rewrite.report import Report
from ._passes_gen import PASSES
from .manager import NATIVE_PASSES, run_pass
from .mlx.tune import tune_with
from .patterns import load_pattern, pattern_spec
from .stablehlo.fusion import fuse_with
from .stablehlo.simplify import settle

Step = Callable[[ir.Module, Report], object]

_ENTRY_SYNTAX = re.compile(r"(\w+)\s*(?:<(\d{1,18})>)?\s*(?:\((\d{1,18})\))?", re.ASCII)


def generate(module: ir.Module, report: Report, *, patterns: str) -> None:
    entries = [_parse(text.strip()) for text in patterns.split(";") if text.strip()]
    if not entries:
        raise MpsOptError('--mps-generate-td needs patterns, as in "patterns=softmax;gelu<2>"')
    handle = ir.Type.parse(HANDLE)
    signature = {
        "sym_name": ir.StringAttr.get(ENTRY),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get([handle], [])),
    }
    with ir.InsertionPoint(module.body):
        script = _add_region_op("builtin.module", {MARKER: ir.UnitAttr.get()})
    with ir.InsertionPoint(script):
        sequence = _add_region_op("transform.named_sequence", signature, takes=[handle])
    with ir.InsertionPoint(sequence):
        applied = _add_region_op("transform.apply_patterns", {}, list(sequence.arguments))
        ir.Operation.create("transform.yield")
    with ir.InsertionPoint(applied):
        for name, attributes in entries:
            ir.Operation.create(PATTERN_PREFIX + name, attributes=attributes)


def _parse(text: str) -> tuple[str, dict[str, ir.Attribute]]:
    match = _ENTRY_SYNTAX.fullmatch(text)
    if match is None:
        raise MpsOptError(f"cannot read '{text}' as name<benefit>(parameter), with whole numbers")
    name, benefit, parameter = match.groups()
    if pattern_spec(name).parameter is None and parameter is not None:
        raise MpsOptError(f"the pattern '{name}' takes no parameter")
    given, i64 = {"benefit": benefit, "parameter": parameter}, ir.IntegerType.get_signless(64)
    return name, {key: ir.IntegerAttr.get(i64, int(n)) for key, n in given.items() if n}


def _add_region_op(
    name: str,
    attributes: dict[str, ir.Attribute],
    operands: Sequence[ir.Value] = (),
    takes: Sequence[ir.Type] = (),
) -> ir.Block:
    op = ir.Operation.create(name, [], operands, attributes, regions=1)
    return op.regions[0].blocks.append(*takes)


def interpret(module: ir.Module, report: Report) -> None:
    sequences = [op for script in scripts(module) for op in body(script).operations]
    if not sequences:
        raise MpsOptError("the module has no transform script; add one with --mps-generate-td")
    for op in sequences:
        if op.operation.name != "transform.named_sequence":
            message = f"a transform script cannot hold a '{op.operation.name}'"
            raise InvalidModuleError(message, describe(op.location))
    ops = [op for sequence in sequences for op in body(sequence).operations]
    steps = [_step(op) for op in ops if op.name != "transform.yield"]
    for step in steps:
        step(module, report)


def _step(op: ir.OpView) -> Step:
    if op.name == "transform.apply_patterns":
        named = [inner for block in blocks(op) for inner in block.operations]
        return functools.partial(_apply, list(map(_pattern, named)))
    flag = attr(op, "pass_name")
    own = [name for name, spec in PASSES.items() if spec.implementation.startswith("transform:")]
    allowed = sorted({*PASSES, *NATIVE_PASSES} - set(own))
    if flag not in allowed:
        (nearest,) = difflib.get_close_matches(flag, allowed, 1, cutoff=0)
        message = f"a script cannot run the pass '{flag}'; did you mean '{nearest}'?"
        raise InvalidModuleError(message, describe(op.location))
    return functools.partial(run_pass, flag)


def _pattern(op: ir.OpView) -> Pattern:
    name = op.name.removeprefix(PATTERN_PREFIX)
    return load_pattern(name, attr(op, "benefit"), attr(op, "parameter"))


def _apply(patterns: Sequence[Pattern], module: ir.Module, report: Report) -> None:
    """Fusions are written for canonical input, so they bring that step with them."""
    tuning = [pattern for pattern in patterns if pattern_spec(pattern.name).is_tuning]
    others = [pattern for pattern in patterns if pattern not in tuning]
    if others or not tuning:
        apply = fuse_with if any(pattern.is_fusion for pattern in others) else settle
        apply(module, others, report)
    tune_with(module, tuning, report)


def remove(module: ir.Module, report: Report) -> None:
    for script in scripts(module):
        script.erase()
