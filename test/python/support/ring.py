"""Runs the program of one process on several threads, which stand in for MLX's ring.

Only `mx.distributed` is imitated, with its rule that a process can send only to a neighbour.
plugin/tests/test_machines.py uses real processes.
"""

import functools
import inspect
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import mlx.core as mx
import numpy as np

from mps_opt import compiler
from mps_opt.emitter import world
from mps_opt.ir.collectives import process_count, share_of, tiles_of
from mps_opt.ir.ops import entry_function
from mps_opt.runtime.arrays import to_mlx, to_numpy
from mps_opt.runtime.kernels import Kernel

from .sources import imported


class Process:
    """`mx.distributed` and its group, for one thread."""

    def __init__(self, rank, size, mail):
        self.rank, self.size, self.mail = (lambda: rank), (lambda: size), mail
        self.init = lambda: self
        self.messages = self.bytes = 0

    def _post(self, x, to):
        self.mail[self.rank(), to].put(to_numpy(x).copy())

    def _collect(self, source):
        return to_mlx(self.mail[source, self.rank()].get(timeout=60))

    def send(self, x, to):
        assert (to - self.rank()) % self.size() in (1, self.size() - 1)
        self._post(x, to)
        self.messages, self.bytes = self.messages + 1, self.bytes + x.nbytes
        return x

    def recv_like(self, x, source):
        received = self._collect(source)
        assert (received.shape, received.dtype) == (x.shape, x.dtype)
        return received

    def _everyones(self, x):
        for to in range(self.size()):
            self._post(x, to)
        return [self._collect(source) for source in range(self.size())]

    def all_gather(self, x, group=None):
        return mx.concatenate([mx.atleast_1d(each) for each in self._everyones(x)])

    def all_sum(self, x):
        return functools.reduce(mx.add, self._everyones(x))

    def all_max(self, x):
        return functools.reduce(mx.maximum, self._everyones(x))

    def all_min(self, x):
        return functools.reduce(mx.minimum, self._everyones(x))


def on_threads(count, function):
    """`function(rank, world)` for each rank."""
    mail = {(a, b): queue.SimpleQueue() for a in range(count) for b in range(count)}
    all_started = threading.Barrier(count)

    def run(rank):
        all_started.wait()  # Or the pool would give two ranks to one thread.
        names = {}
        exec(inspect.getsource(world), names)
        names["mx"] = SimpleNamespace(**vars(mx) | {"distributed": Process(rank, count, mail)})
        names["atexit"] = SimpleNamespace(register=lambda _: None)
        try:
            return function(rank, names["World"]())
        finally:
            mx.clear_streams()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def assemble(shares, tiles):
    """The whole array. Processes that hold the same tile must hold the same bits."""
    shape = shares[0].shape if tiles is None else shares[0].shape * (tiles.max(0) + 1)
    whole = np.empty(shape, shares[0].dtype)
    for rank, part in enumerate(shares):
        share_of(whole, tiles, rank)[...] = part
    assert all(
        share_of(whole, tiles, r).tobytes() == part.tobytes() for r, part in enumerate(shares)
    )
    return whole


def run_sharded(module, *arrays, **options):
    """Gives each process its share of whole arrays, and puts the results together."""
    copy, options = compiler.load(module), compiler.Options(**options)
    compiler.run_pipeline(copy, options._replace(optimize=False), "fused")
    takes, gives = (tiles_of(entry_function(copy), key) for key in ("arg_attrs", "res_attrs"))
    count, program = process_count(copy), compiler.translate(copy, options)

    def run(rank, world):
        constants = {name: to_mlx(array) for name, array in program.constants.items()}
        main = imported(program.source, constants=constants, _world=world, _kernel=Kernel).main
        shares = [to_mlx(share_of(x, tiles, rank)) for x, tiles in zip(arrays, takes, strict=True)]
        return list(map(to_numpy, main(*shares)))

    by_result = zip(*on_threads(count, run), strict=True)
    return [assemble(shares, tiles) for shares, tiles in zip(by_result, gives, strict=True)]
