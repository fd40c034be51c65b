"""Builds many kernels in one run of the compiler, whose start takes longer than a small kernel."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from unittest import mock

import mlx.core as mx

from mps_opt.emitter.kernels import MAKE_KERNEL
from mps_opt.runtime.kernels import launchers, native
from mps_opt.runtime.kernels.launchers import Text

# The function of each C++ source.
Built = dict[str, Callable[..., None]]

# All before one of these is the prelude.
_STARTS = "[[kernel]]", 'extern "C"'


def kernels_in(source: str) -> Iterator[Text]:
    """The kernels of emitted Python."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == MAKE_KERNEL:
            node.keywords = [each for each in node.keywords if each.arg in Text._fields]
            yield eval(ast.unparse(node), {MAKE_KERNEL: Text, "mx": mx})


def build(texts: Iterable[Text]) -> Built:
    """Leaves out a batch that does not build, so that its culprit fails by itself."""
    batches: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for source, *flags in map(launchers.as_cpp, texts):
        start = next(source.index(mark) for mark in _STARTS if mark in source)
        batches[source[:start], *flags][source] = source[start:]
    built: Built = {}
    for (prelude, *flags), kernels in batches.items():
        parts = (
            f"namespace k{n} {{\n#define run run{n}\n{kernel}\n#undef run\n}}\n"
            for n, kernel in enumerate(kernels.values())
        )
        with contextlib.suppress(native.BuildError):
            library = native.library(prelude + "".join(parts), *flags)
            built |= {x: native.function_of(library, f"run{n}") for n, x in enumerate(kernels)}
    return built


def using(built: Built) -> contextlib.AbstractContextManager[object]:
    alone = native.build
    return mock.patch.object(native, "build", lambda x, *flags: built.get(x) or alone(x, *flags))
