"""Decides which array of the `--inputs` files each argument of a module gets."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxlib.mlir import ir

from ..errors import ArgumentError
from ..ir import dtypes
from ..ir.ops import attr, body
from ..reading.reader import Buffer
from ..runtime.signature import check_count
from .array_files import as_declared, read_arrays


class Given(NamedTuple):
    name: str
    array: np.ndarray
    file: str
    # Whether its place is known: it has a file to itself, or a number such as that of `arg3`.
    is_placed: bool


def argument_names(function: ir.OpView, source: Buffer) -> list[str]:
    """JAX's name for each argument, such as `params['w']`, or else the text's, or else none."""
    arguments, names = list(body(function).arguments), []
    lines = source.content.split("\n") if isinstance(source.content, str) else []
    described = attr(function, "arg_attrs", [{}] * len(arguments))
    for argument, marks in zip(arguments, described, strict=True):
        place, name = argument.location, ""
        if isinstance(place, ir.NameLoc):
            name = place.name_str
        elif "jax.arg_info" in marks:
            name = str(marks["jax.arg_info"]).strip('"')
        elif isinstance(place, ir.FileLineColLoc) and place.filename == source.name:
            line = "".join(lines[place.start_line - 1 : place.start_line])
            spelled = re.match(r"%(?!arg\d+\b)([\w$.-]+)", line[place.start_col - 1 :])
            name = spelled[1] if spelled else ""
        names.append(name)
    return names


def bind(
    paths: Sequence[str],
    names: Sequence[str],
    types: Sequence[ir.Type],
    warn: Callable[[str], None],
) -> list[np.ndarray]:
    """By name, then by place, then by type. An order that nothing settles is refused."""
    given = [each for path in paths for each in _read(path)]
    chosen = _by_name(given, names)
    if len(chosen) < len(names):
        # A file's name may be an accident, unless every argument has its file.
        chosen = {n: i for n, i in chosen.items() if not _is_named_by_place(given[i])}
    rest = [i for i in range(len(given)) if i not in chosen.values()]
    if len(chosen) < len(names) or not names:
        check_count(len(names), given)
        waiting = [n for n in range(len(names)) if n not in chosen]
        chosen |= zip(
            waiting, _in_order(given, rest, [types[n] for n in waiting], names, warn), strict=True
        )
    elif rest:
        warn(f"the module has no argument for {_listed(given, rest)}")
    order = [chosen[n] for n in range(len(names))]
    if order != sorted(order) and all(each.file.endswith(".npy") for each in given):
        warn("the files are matched to the arguments by their names, and not by their order")
    return [
        as_declared(given[i].array, _dtype_of(declared), f"argument {n}")
        for n, (i, declared) in enumerate(zip(order, types, strict=True))
    ]


def _is_named_by_place(given: Given) -> bool:
    """`w1` and `w2` have an order too, but somebody chose those names."""
    is_counted = re.fullmatch(r"(arg|arr_|result)?\d+", given.name) is not None
    return given.is_placed and (is_counted or given.file.endswith(".npy"))


def _read(path: str) -> list[Given]:
    named = read_arrays(path)
    numbered = [match for name in named if (match := re.fullmatch(r"(\D*)(\d+)", name))]
    if len(numbered) == len(named) and len({match[1] for match in numbered}) == 1:
        numbered.sort(key=lambda match: int(match[2]))
        return [Given(match[0], named[match[0]], path, True) for match in numbered]
    return [Given(name or Path(path).stem, x, path, not name) for name, x in named.items()]


def _by_name(given: list[Given], names: Sequence[str]) -> dict[int, int]:
    """`params['w'][0]` answers to `params.w.0` and `params/w/0`, and failing those to `w.0`."""
    offered = [_words(each.name) for each in given]
    chosen: dict[int, int] = {}
    for start in (0, 1):
        wanted = [_words(name)[start:] for name in names]
        for number, words in enumerate(wanted):
            is_clear = words and wanted.count(words) == offered.count(words) == 1
            if is_clear and number not in chosen and offered.index(words) not in chosen.values():
                chosen[number] = offered.index(words)
    return chosen


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s\[\]'\"./]+", name)


def _in_order(
    given: list[Given],
    rest: list[int],
    types: list[ir.Type],
    names: Sequence[str],
    warn: Callable[[str], None],
) -> list[int]:
    """An .npz file keeps the order in which it was written, and a .safetensors file sorts."""
    files = [given[i].file for i in rest]
    order = list(rest)
    for file in dict.fromkeys(files):
        places = [n for n, own in enumerate(files) if own == file and not given[rest[n]].is_placed]
        if len(places) < 2:
            continue
        inside = [rest[n] for n in places]
        fitting = [[i for i in inside if _fits(given[i].array, types[n])] for n in places]
        if sorted(i for each in fitting for i in each) == inside and all(fitting):
            for n, (i,) in zip(places, fitting, strict=True):
                order[n] = i
        elif any(len(each) > 1 for each in fitting):
            known = ", ".join(f"'{name}'" for name in names if name)
            problem = f"{file} holds {_listed(given, inside)}, and the module's arguments " + (
                f"are {known}" if known else "have no names (as_text(debug_info=True) keeps them)"
            )
            if file.endswith(".safetensors"):
                raise ArgumentError(
                    f"{problem}, so their order is unknown; name them so, or arg0, arg1, ..."
                )
            warn(f"{problem}, so they are taken in the order in which they were saved")
    return order


def _fits(array: np.ndarray, declared: ir.Type) -> bool:
    if not isinstance(declared, ir.RankedTensorType) or declared.rank != array.ndim:
        return False
    sizes = zip(declared.shape, array.shape, strict=True)
    try:
        has_dtype = as_declared(array, _dtype_of(declared), "").dtype == _dtype_of(declared)
    except ArgumentError:
        return False
    return has_dtype and all(wanted < 0 or wanted == size for wanted, size in sizes)


def _dtype_of(declared: ir.Type) -> np.dtype | None:
    return dtypes.BY_MLIR_NAME.get(str(getattr(declared, "element_type", "")))


def _listed(given: list[Given], indices: list[int]) -> str:
    return ", ".join(f"'{given[i].name}'" for i in indices)
