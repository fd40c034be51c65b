"""The table, called as a C program would."""

import ctypes
import threading
import time

import jax
import pytest
from jaxlib.mlir.dialects import stablehlo

from mps_opt.reading.reader import bytecode_of
from mps_opt_plugin import _pjrt

HEADER_WORDS = 5
ERROR_DESTROY, ERROR_STATUS, CLIENT_PROCESS_INDEX, TOPOLOGY_CREATE = 0, 2, 13, 82
EVENT_IS_READY, EVENT_AWAIT, CLIENT_COMPILE, EXECUTE = 6, 8, 20, 55
BUFFER_DELETE, BUFFER_READY_EVENT = 67, 72
INVALID_ARGUMENT, UNIMPLEMENTED = 3, 12


@pytest.fixture(scope="module")
def table():
    version = jax.devices()[0].client.platform_version.splitlines()[-1]
    capsule = _pjrt.api(version, list(map(int, stablehlo.get_current_version().split("."))))
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"pjrt_c_api")
    size = ctypes.c_size_t.from_address(address).value
    return list((ctypes.c_size_t * (size // 8)).from_address(address))[HEADER_WORDS:]


def call(table, slot, size, *fields):
    """Returns the error and the struct's fields afterwards."""
    struct = (ctypes.c_size_t * (2 + len(fields)))(size, 0, *fields)
    error = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(table[slot])(struct)
    return error, struct[2:]


def status_of(table, error):
    _, (_, status) = call(table, ERROR_STATUS, 28, error, 0)
    call(table, ERROR_DESTROY, 24, error)
    return status


def test_no_entry_is_null(table):
    assert len(table) > 100
    assert all(table)


def test_an_entry_that_is_not_served_says_so(table):
    error, _ = call(table, TOPOLOGY_CREATE, 16)
    assert status_of(table, error) == UNIMPLEMENTED


def test_a_short_struct_is_refused_and_not_written(table):
    error, fields = call(table, CLIENT_PROCESS_INDEX, 24, table[0], 99)
    assert (status_of(table, error), fields[1]) == (INVALID_ARGUMENT, 99)


def test_a_struct_from_a_newer_caller_is_served(table):
    error, fields = call(table, CLIENT_PROCESS_INDEX, 40, table[0], 99, 77)
    assert (error, fields[1:]) == (None, [0, 77])


class Calls:
    """Buffers, executables and events, by the handles that a C program would hold."""

    def __init__(self, table):
        self.table = table

    def __call__(self, slot, *fields):
        error, after = call(self.table, slot, 16 + 8 * len(fields), *fields)
        assert error is None
        return after

    def compile(self, function, *types):
        text = bytecode_of(jax.jit(function).lower(*types).compiler_ir())
        self.kept = [ctypes.create_string_buffer(x) for x in (text, b"mlir")]
        code = words(
            48, 0, ctypes.addressof(self.kept[0]), len(text), ctypes.addressof(self.kept[1]), 4
        )
        return self(CLIENT_COMPILE, 0, ctypes.addressof(code), 0, 0, 0)[-1]

    def execute(self, executable):
        """The one result of a program without arguments, and the event of the launch."""
        options, arguments, outputs, events = words(72, *[0] * 8), words(0), words(0), words(0)
        lists = words(ctypes.addressof(outputs))
        pointers = list(map(ctypes.addressof, (options, arguments, lists, events)))
        self(EXECUTE, executable, *pointers[:2], 1, 0, *pointers[2:], 0)
        return outputs[0], events[0]

    def is_ready(self, event):
        return bool(self(EVENT_IS_READY, event, 0)[1])


def words(*values):
    return (ctypes.c_size_t * len(values))(*values)


@pytest.fixture
def held_launch(table, monkeypatch):
    """A launch that no wait sees the end of until the test lets it."""
    from mps_opt_plugin import backend

    may_end = threading.Event()
    for name in ("wait", "wait_alone"):
        real = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda x, real=real: may_end.wait(10) and real(x))
    calls = Calls(table)
    buffer, done = calls.execute(calls.compile(lambda: jax.numpy.sin(jax.numpy.arange(9000.0))))
    yield calls, buffer, done, may_end
    may_end.set()


def becomes_true(test):
    return any(test() or time.sleep(0.01) for _ in range(1000))


def test_a_ready_event_survives_delete(held_launch):
    calls, buffer, _, may_end = held_launch
    event = calls(BUFFER_READY_EVENT, buffer, 0)[1]
    calls(BUFFER_DELETE, buffer)
    may_end.set()
    calls(EVENT_AWAIT, event)
    late = calls(BUFFER_READY_EVENT, buffer, 0)[1]
    assert status_of(calls.table, call(calls.table, EVENT_AWAIT, 24, late)[0]) == INVALID_ARGUMENT


def test_events_are_ready_after_the_work_and_without_a_wait(held_launch):
    calls, buffer, done, may_end = held_launch
    ready = calls(BUFFER_READY_EVENT, buffer, 0)[1]
    assert not calls.is_ready(ready) and not calls.is_ready(done)
    may_end.set()
    assert becomes_true(lambda: calls.is_ready(ready) and calls.is_ready(done))
