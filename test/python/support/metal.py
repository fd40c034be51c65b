"""Runs the Metal target's code on any MLX, and fails where Metal would refuse a call.

The verifier checks the IR. This checks the calls that the emitted source and the runtime make.
"""

import contextlib
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import pytest
from mlx.utils import tree_flatten

import mps_opt
from mps_opt.runtime.arrays import to_numpy

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "neg abs invert eq ne lt le gt ge getitem setitem"
_SPECIAL_METHODS = {
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")),
    *(f"__{name}__" for name in _OTHERS.split()),
}
_LAUNCH_NOTHING = {
    *("async_eval", "compile", "eval", "export_function", "export_to_dot", "item", "load"),
    *("device_info", "is_available", "set_default_device", "set_wired_limit"),
    *("save_safetensors", "set_default_stream", "stream", "tolist"),
}
_evaluate, _stream = mx.eval, mx.stream


class RefusedByMetalError(AssertionError):
    pass


class _State(threading.local):
    on_cpu = False


_state = _State()


@functools.cache
def _unusable_stream():
    """A stream of another thread. Evaluating an op that was put on it raises."""
    with ThreadPoolExecutor(1) as worker:
        return worker.submit(mx.new_stream, mx.cpu).result()


def _arrays(*trees):
    return [leaf for _, leaf in tree_flatten(trees) if isinstance(leaf, mx.array)]


def _refusal(name, arrays):
    if any(x.dtype == mx.float64 for x in arrays):
        return "takes or gives float64"
    if name.startswith("mlx.core.linalg."):
        return "is linear algebra"
    is_scatter = name == "array.__setitem__" or name.startswith("ArrayAt.")
    if is_scatter and arrays and arrays[0].itemsize == 8:
        is_complex_sum = (name, arrays[0].dtype) == ("ArrayAt.add", mx.complex64)
        return None if is_complex_sum else f"scatters {arrays[0].dtype}"
    return None


def _only_on_cpu(name, function, arguments, keywords):
    """MLX builds some calls from several ops, and may leave one on the default stream."""
    try:
        _evaluate(_arrays(arguments, keywords))
    except ValueError:  # Inside mx.compile.
        return function(*arguments, **keywords)
    ours = mx.default_stream(mx.cpu)
    with _stream(_unusable_stream()):
        result = function(*arguments, **keywords | {"stream": ours})
    try:
        _evaluate(_arrays(result))
    except RuntimeError as error:
        raise RefusedByMetalError(f"{name} does not keep to its stream: {error}") from None
    return result


def _checked(name, function):
    def call(*arguments, **keywords):
        if _state.on_cpu:
            return function(*arguments, **keywords)
        if keywords.get("stream") is not None:
            return _only_on_cpu(name, function, arguments, keywords)
        result = function(*arguments, **keywords)
        if reason := _refusal(name, _arrays(arguments, keywords, result)):
            raise RefusedByMetalError(f"{name} {reason}, but is not on the CPU stream")
        return result

    return call


@contextlib.contextmanager
def _cpu_stream(device):
    outer, _state.on_cpu = _state.on_cpu, True
    try:
        with _stream(device):
            yield
    finally:
        _state.on_cpu = outer


@functools.cache
def _replacements():
    found = [(mx, "stream", _cpu_stream)]
    for owner in (mx, mx.fast, mx.fft, mx.linalg, mx.array, mx.ArrayAt):
        for name, member in vars(owner).items():
            is_public = not name.startswith("_") or name in _SPECIAL_METHODS
            is_function = type(member).__name__ in ("nb_func", "nb_method")
            if is_public and is_function and name not in _LAUNCH_NOTHING:
                found.append((owner, name, _checked(f"{owner.__name__}.{name}", member)))
    return [*found, (mx.array, "T", property(_checked("array.T", mx.array.T.fget)))]


@contextlib.contextmanager
def like_metal():
    with pytest.MonkeyPatch.context() as patch:
        for replacement in _replacements():
            patch.setattr(*replacement)
        yield


def engine(module, **options):
    """Compiles `module` to a function of NumPy arrays. The acceptance checks take it by name."""
    with like_metal():
        executable = mps_opt.compile(module, target="metal", **options)

    def run(*arrays):
        with like_metal():
            return [to_numpy(y) for y in executable(*arrays)]

    return run


def run_like_metal(module, *arrays, **options):
    return engine(module, **options)(*arrays)
