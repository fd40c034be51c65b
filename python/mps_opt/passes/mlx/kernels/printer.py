"""Prints a lane's program as C, in the words that every prelude in targets/preludes defines.

Only numbers and the names made here reach the text, so nothing that a module names can.
"""

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np

from ....ir import dtypes
from ....targets.kernels import KernelSupport
from .indices import LANE_BITS, Atom, Index
from .program import Program
from .scalars import Loop, Node, Store
from .schedule import Schedule

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "shl": "<<", "shr": ">>"}
_OPERATORS |= {"and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_SUFFIXES = {dtypes.I32: "", dtypes.U32: "u", dtypes.I64: "l", dtypes.U64: "ul"}
# A worker adds no more floats than this in a row before it sets their sum aside.
_LONGEST_PLAIN_SUM = 64


@functools.cache
def type_name(dtype: np.dtype) -> str:
    return "Bool" if dtype == dtypes.BOOL else f"{dtype.kind.upper()}{8 * dtype.itemsize}"


def _literal(value: np.generic | int, dtype: np.dtype) -> str:
    name = type_name(dtype)
    if dtype == dtypes.BOOL:
        return f"k_flag({str(value).lower()})"
    if isinstance(value, np.floating):
        if not np.isfinite(value) or 0 < abs(value) < np.finfo(dtype).tiny:
            bits = dtypes.unsigned(dtype)
            return f"k_bits<{name}>({_literal(int(value.view(bits)), bits)})"
        digits = np.format_float_scientific(value, trim="0", exp_digits=1).removesuffix("e+0")
        return f"k_cast<{name}>({digits}{'f' * (dtype == dtypes.F32)})"
    if value == np.iinfo(dtype).min < 0:
        return f"k_cast<{name}>({value + 1}{_SUFFIXES[dtype]} - 1)"  # type: ignore[operator]
    return f"k_cast<{name}>({value}{_SUFFIXES[dtype]})"


def _applied(name: str, dtype: np.dtype, *args: str) -> str:
    if name in _COMPARISONS:
        return f"k_truth({args[0]} {_COMPARISONS[name]} {args[1]})"
    if name in ("cast", "bits"):
        return f"k_{name}<{type_name(dtype)}>({args[0]})"
    if name == "neg":
        return f"-{args[0]}"
    # A compiler must not fuse a product into a sum here and not there.
    if name in _OPERATORS and not (name == "mul" and dtype.kind == "f"):
        return f"{args[0]} {_OPERATORS[name]} {args[1]}"
    return f"k_{name}({', '.join(args)})"


class Printer:
    """What is the same everywhere. A subclass says how workers find their lanes, and share."""

    def __init__(self, program: Program, plan: Schedule, support: KernelSupport) -> None:
        self.program, self.plan, self.support = program, plan, support
        self._names: dict[object, str] = {}
        self._literals: dict[Node, str] = {}
        self._lines: list[str] = []
        self._indent = ""
        self._copy = ""

    def text(self) -> str:
        self.kernel()
        return "\n".join(self._lines) + "\n"

    def kernel(self) -> None:
        raise NotImplementedError

    def load(self, node: Node) -> str:
        raise NotImplementedError

    def store(self, store: Store) -> str:
        raise NotImplementedError

    def shared_loop(self, loop: Loop) -> contextlib.AbstractContextManager[str | None]:
        """Opens the loop. Gives the test of whether a worker's term counts, if it may not."""
        raise NotImplementedError

    def combine_team(self, total: str, dtype: np.dtype, operation: str) -> None:
        raise NotImplementedError

    def guards(self, store: Store) -> list[str]:
        """Of the lanes that would store to one place, the first does."""
        lanes = (lane for lane in self.program.lanes if lane not in store.offset.terms)
        return [f"{self.name(lane)} == 0" for lane in lanes]

    def index(self, index: Index) -> str:
        """A lane variable that was merged into another is left out."""
        terms = [
            self.name(x) + f" * {n}" * (n != 1)
            for x, n in index.terms.items()
            if x in self.program.lanes or x.name != "variable" or x.scope >> LANE_BITS
        ]
        parts = terms + [str(index.offset)] * (index.offset != 0 or not terms)
        return " + ".join(parts).replace("+ -", "- ")

    def indices(self, index: Index) -> str:
        """The index of each worker."""
        return self.index(index)

    def index_type(self, atom: Atom) -> str:
        return "Offset"

    def position(self, atom: Atom) -> str:
        return f"k_cast<Offset>({self.name(atom.source)})"

    def line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    @contextlib.contextmanager
    def braces(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        self.line("}")

    def name(self, item: object, prefix: str = "v") -> str:
        if isinstance(item, Node) and item in self._names:
            return self._names[item] + self._copy
        if isinstance(item, Node) and item.name == "constant":
            if item not in self._literals:
                self._literals[item] = _literal(item.detail, item.dtype)
            return self._literals[item]
        if isinstance(item, Node) and item.name == "result":
            loop, register = item.detail
            return self.name(register or loop)
        if item not in self._names:
            self._names[item] = f"{'i' if isinstance(item, Atom) else prefix}{len(self._names)}"
        is_counter = isinstance(item, Atom) and item.name == "variable" and item.scope >> LANE_BITS
        return self._names[item] + ("" if is_counter else self._copy)

    def counter(self, loop: Loop) -> str:
        return self.name(loop.counter.lone_atom or (loop, "counter"), "i")

    def copies(self) -> Iterator[int]:
        """What is printed meanwhile has the names of each copy in turn."""
        for number in range(self.plan.copies):
            self._copy = "abcdefgh"[number] * (self.plan.copies > 1)
            yield number
        self._copy = "a" * (self.plan.copies > 1)

    def declare_lanes(self, number: str, extents: dict[Atom, int]) -> None:
        stride = math.prod(extents.values())
        for place, (lane, extent) in enumerate(extents.items()):
            stride //= extent
            part = number + f" / {stride}" * (stride > 1) + f" % {extent}" * (place > 0)
            self.line(f"const Offset {self.name(lane)} = {part};")

    def block(self, loop: Loop | None) -> None:
        for item in self.program.blocks[loop]:
            if item is None:
                assert loop is not None
                flags = [self.name(loop.condition) for _ in self.copies()]
                self.line(f"if (!k_any({' | '.join(flags)})) break;")
            elif not isinstance(item, Loop):
                for _ in self.copies():
                    self.line(self._statement(item))
            elif item.reduction is not None:
                self._reduction(item, *item.reduction)
            else:
                self._loop(item)

    def _statement(self, item: Node | Atom | Store) -> str:
        if isinstance(item, Node):
            return f"const {type_name(item.dtype)} {self.name(item)} = {self._value(item)};"
        if isinstance(item, Atom):
            return f"const {self.index_type(item)} {self.name(item)} = {self._atom(item)};"
        guards = " && ".join(self.guards(item))
        return f"if ({guards}) " * bool(guards) + f"{self.store(item)};"

    def _value(self, node: Node) -> str:
        if node.name == "load":
            return self.load(node)
        if node.name == "number":
            return _applied("cast", node.dtype, self.indices(node.args[0]))
        return _applied(node.name, node.dtype, *map(self.name, node.args))

    def _atom(self, atom: Atom) -> str:
        if atom.name == "data":
            return self.position(atom)
        if atom.name == "clamp":
            return f"k_clamp({self.indices(atom.source)}, {atom.constant})"
        return f"({self.indices(atom.source)}) {'/' if atom.name == 'div' else '%'} {atom.constant}"

    def _opened(self, loop: Loop) -> contextlib.AbstractContextManager[str | None]:
        if loop in self.plan.shared:
            return self.shared_loop(loop)
        if loop.count is None:
            return self.braces("while (true)")
        i = self.counter(loop)
        return self.braces(f"for (Offset {i} = 0; {i} < {self.index(loop.count)}; ++{i})")

    def _loop(self, loop: Loop) -> None:
        for _ in self.copies():
            for x, (first, _) in loop.registers.items():
                self.line(f"{type_name(x.dtype)} {self.name(x, 'r')} = {self.name(first)};")
        with self._opened(loop):
            self.block(loop)
            for _ in self.copies():
                self._update(loop)

    def _update(self, loop: Loop) -> None:
        """All registers change at once, and one's next value may be another."""
        following = {register: self.name(x) for register, (_, x) in loop.registers.items()}
        for register, (_, x) in loop.registers.items():
            if x in loop.registers:
                copy = following[register] = self.name((register, "next"))
                self.line(f"const {type_name(x.dtype)} {copy} = {self.name(x)};")
        for register, value in following.items():
            self.line(f"{self.name(register)} = {value};")

    def _reduction(self, loop: Loop, operation: str, identity: Node, term: Node) -> None:
        dtype, start = term.dtype, self.name(identity)
        totals = [self.name(loop, "r") for _ in self.copies()]
        in_a_row = loop.trips // (self.plan.team if loop in self.plan.shared else 1)
        in_blocks = operation == "add" and dtype.kind == "f" and in_a_row > _LONGEST_PLAIN_SUM
        for total in totals:
            aside = f", {total}_aside = {start}" * in_blocks
            self.line(f"{type_name(dtype)} {total} = {start}{aside};")
        if in_blocks:
            self.line(f"Offset {totals[0]}_count = 0;")
        with self._opened(loop) as counts:
            self.block(loop)
            for _, total in zip(self.copies(), totals, strict=True):
                value = (
                    f"k_select({counts}, {self.name(term)}, {start})" if counts else self.name(term)
                )
                self.line(f"{total} = {_applied(operation, dtype, total, value)};")
            if in_blocks:
                with self.braces(f"if (++{totals[0]}_count == {max(math.isqrt(in_a_row), 32)})"):
                    self.line(f"{totals[0]}_count = 0;")
                    for total in totals:
                        self.line(f"{total}_aside = {total}_aside + {total};")
                        self.line(f"{total} = {start};")
        for total in totals:
            if in_blocks:
                self.line(f"{total} = {total}_aside + {total};")
            if loop in self.plan.shared:
                self.combine_team(total, dtype, operation)


class ThreadPrinter(Printer):
    """The body of a Metal or a CUDA kernel, around which MLX writes the signature."""

    def kernel(self) -> None:
        words, lanes = self.support.words, self.program.lanes
        self.line(f"typedef {'I64' if self.program.needs_wide_offsets else 'I32'} Offset;")
        if not self.plan.shared:
            with self.braces(f"if ({words['thread']} < {math.prod(lanes.values())}u)"):
                self.declare_lanes(f"Offset({words['thread']})", lanes)
                self.block(None)
            return
        terms = [loop.reduction[2] for loop in self.plan.shared if loop.reduction]
        for name in dict.fromkeys(type_name(term.dtype) for term in terms):
            self.line(f"{words['shared']} {name} shared_{name}[{self.plan.team}];")
        self.line(f"const Offset worker = Offset({words['worker']});")
        self.declare_lanes(f"Offset({words['team']})", lanes)
        self.block(None)

    def load(self, node: Node) -> str:
        x, element = self.program.body.arguments[node.detail], f"in{node.detail}"
        if x.shape or not self.support.passes_scalars_by_reference:
            element += f"[{self.index(node.args[0])}]"
        is_half = x.dtype in (dtypes.F16, dtypes.BF16)
        return _applied("cast", node.dtype, f"k_raw({element})" if is_half else element)

    def store(self, store: Store) -> str:
        dtype, value = self.program.body.yields[store.result].dtype, self.name(store.value)
        spelling = {dtypes.F16: "k_f16({})", dtypes.BF16: "k_bf16({})", dtypes.BOOL: "{} != 0"}
        value = spelling.get(dtype, "{}").format(value)
        return f"out{store.result}[{self.index(store.offset)}] = {value}"

    def guards(self, store: Store) -> list[str]:
        is_of_all = bool(self.plan.shared) and not store.offset.scope & self.plan.varying
        return super().guards(store) + ["worker == 0"] * is_of_all

    def shared_loop(self, loop: Loop) -> contextlib.AbstractContextManager[None]:
        i = self.counter(loop)
        return self.braces(
            f"for (Offset {i} = worker; {i} < {loop.trips}; {i} += {self.plan.team})"
        )

    def combine_team(self, total: str, dtype: np.dtype, operation: str) -> None:
        shared, barrier = f"shared_{type_name(dtype)}", self.support.words["barrier"]
        self.line(f"{shared}[worker] = {total};")
        self.line(f"{barrier};")
        with self.braces(f"for (Offset reach = {self.plan.team // 2}; reach > 0; reach /= 2)"):
            both = _applied(operation, dtype, f"{shared}[worker]", f"{shared}[worker + reach]")
            self.line(f"if (worker < reach) {shared}[worker] = {both};")
            self.line(f"{barrier};")
        self.line(f"{total} = {shared}[0];")
        self.line(f"{barrier};")


class VectorPrinter(Printer):
    """A C++ function. Each number is a vector of `W`, which the machine that builds it decides.

    The last vector of an axis is moved back to end with it, so no access needs a mask.
    """

    def kernel(self) -> None:
        body, along = self.program.body, self.plan.along
        self.line(f"#define MOST_WORKERS {self.plan.team}")
        self.line(f"#define OFFSET_BITS {64 if self.program.needs_wide_offsets else 32}")
        self.line('#include "cpu.h"')
        with self.braces('extern "C" void run(void** buffers, long part, long parts)'):
            arrays = [(f"in{n}", "const ", x) for n, x in enumerate(body.arguments)]
            arrays += [(f"out{n}", "", x) for n, x in enumerate(body.yields)]
            for number, (name, qualifier, x) in enumerate(arrays):
                pointer = f"{qualifier}{_element_type(x.dtype)}*"
                self.line(f"{pointer} __restrict {name} = ({pointer})buffers[{number}];")
            lanes = {lane: n for lane, n in self.program.lanes.items() if lane is not along}
            extent = 1 if along is None else self.program.lanes[along]
            self.line(f"const Offset vectors = ({extent} + W - 1) / W;")
            self.line(f"const long tasks = {math.prod(lanes.values())}l * vectors;")
            self.line("const Offset end = tasks * (part + 1) / parts;")
            self.line("Offset first = tasks * part / parts;")
            loop = f"for (; first < end; first += {self.plan.copies})"
            with self.braces(loop):
                for number in self.copies():
                    task = f"k_clamp(first + {number}, end - 1)" if number else "first"
                    self.declare_lanes(f"{task} / vectors", lanes)
                    if along is not None:
                        start = f"k_clamp({task} % vectors * W, {extent} - W)"
                        self.line(f"const Offset {self.name(along)} = {start};")
                self.block(None)

    def _varies(self, item: Index | Atom) -> bool:
        return bool(item.scope & self.plan.varying)

    def indices(self, index: Index) -> str:
        moving = [n for x, n in index.terms.items() if x.name == "variable" and self._varies(x)]
        return self.index(index) + "".join(f" + k_iota() * {factor}" for factor in moving)

    def index_type(self, atom: Atom) -> str:
        return "Offsets" if self._varies(atom) else "Offset"

    def position(self, atom: Atom) -> str:
        vector = f"k_cast<Offsets>({self.name(atom.source)})"
        return vector if self._varies(atom) else f"{vector}[0]"

    def load(self, node: Node) -> str:
        (offset,), array, name = node.args, f"in{node.detail}", type_name(node.dtype)
        if (stride := self.plan.stride(offset)) == 0:
            return f"k_cast<{name}>({array}[{self.index(offset)}])"
        if stride is None:
            return f"k_gather<{name}>({array}, {self.indices(offset)})"
        return f"k_load<{name}, {stride}>({array} + ({self.index(offset)}))"

    def store(self, store: Store) -> str:
        array, value = f"out{store.result}", self.name(store.value)
        # One loop may run over axes that have a lane axis between them.
        if (stride := self.plan.stride(store.offset)) is None:
            return f"k_scatter({array}, {self.indices(store.offset)}, {value})"
        return f"k_store<{stride}>({array} + ({self.index(store.offset)}), {value})"

    @contextlib.contextmanager
    def shared_loop(self, loop: Loop) -> Iterator[str | None]:
        i, count = self.counter(loop), loop.trips
        with self.braces(f"for (Offset {i}_new = 0; {i}_new < {count}; {i}_new += W)"):
            if count % self.plan.team == 0:
                self.line(f"const Offset {i} = {i}_new;")
                yield None
            else:
                self.line(f"const Offset {i} = k_clamp({i}_new, {count} - W);")
                yield f"k_truth(k_iota() + {i} >= {i}_new)"

    def combine_team(self, total: str, dtype: np.dtype, operation: str) -> None:
        name = type_name(dtype)
        both = _applied(operation, dtype, "a", "b")
        self.line(f"{total} = k_across({total}, []({name} a, {name} b) {{ return {both}; }});")


def _element_type(dtype: np.dtype) -> str:
    if dtype in (dtypes.F32, dtypes.F64):
        return "float" if dtype == dtypes.F32 else "double"
    return f"{'u' * (dtypes.kind(dtype) != 'int')}int{8 * dtype.itemsize}_t"
