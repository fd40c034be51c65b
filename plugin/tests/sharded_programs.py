"""What the processes of test_machines.py run: `python sharded_programs.py NAME...`.

Each has several CPU devices of its own, on which XLA computes what is expected.
"""

import gc
import os
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback, multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

sys.path.append(str(Path(__file__).parents[2]))
warnings.filterwarnings("error", message=".*(donated|cannot reach).*")
COUNT, RANK = jax.device_count(), jax.process_index()
SHAPE = (2, 2) if COUNT == 4 else (1, COUNT)


def mesh_on(platform, order=slice(None)):
    return Mesh(np.reshape(np.array(jax.devices(platform))[order], SHAPE), ("x", "y"))


def put(mesh, x, *spec):
    return jax.make_array_from_callback(x.shape, NamedSharding(mesh, P(*spec)), x.__getitem__)


def assert_own_shard(got, want, **tolerance):
    (shard,) = got.addressable_shards
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    own, expected = np.asarray(shard.data), np.asarray(want)[shard.index]
    np.testing.assert_allclose(own.astype(float), expected.astype(float), **tolerance)


def every_collective(x, axis):
    size = lax.axis_size(axis)
    return [
        lax.psum(x, axis),
        lax.pmax(x, axis),
        lax.pmin(x[:1, :1], axis),
        lax.all_gather(x, axis, axis=1, tiled=True),
        lax.psum_scatter(x, axis, scatter_dimension=1, tiled=True),
        lax.all_to_all(x, axis, 1, 0, tiled=True),
        lax.ppermute(x, axis, [(i, (i + 1) % size) for i in range(size)]),
        lax.ppermute(x, axis, [(0, size - 1), (size - 1, size // 2 - 1)]),
        x + lax.axis_index(axis).astype(x.dtype),
    ]


def collectives():
    """Small integers add up exactly in every type. The last array overflows a socket's buffer."""
    rng, both = np.random.default_rng(0), ("x", "y")
    kinds = [(5, dtype) for dtype in (jnp.float32, jnp.bfloat16, jnp.float16, jnp.int8, jnp.uint32)]
    arrays = [rng.integers(0, 30, (COUNT * n, 12)).astype(dtype) for n, dtype in kinds]
    arrays.append(rng.integers(0, 30, (COUNT * 150_001, 12)).astype(np.int32))
    axes = [both, "x", "y"] if COUNT == 4 else ["y"]

    def local(*xs):
        return [every_collective(x, axis) for x in xs[:-1] for axis in axes] + [
            lax.ppermute(xs[-1], both, [(i, (i + 1) % COUNT) for i in range(COUNT)]),
            lax.psum(xs[-1], axes[-1]),
        ]

    def run(mesh):
        mapped = jax.shard_map(
            local, mesh=mesh, in_specs=P(both), out_specs=P(both), check_vma=False
        )
        return jax.tree.leaves(jax.jit(mapped)(*(put(mesh, x, both) for x in arrays)))

    expected = run(mesh_on("cpu"))
    for order in (slice(None), np.roll([1, 0, *range(2, COUNT)], 1)):
        for got, want in zip(run(mesh_on("mlx", order)), expected, strict=True):
            assert_own_shard(got, want, rtol=0)


def maps():
    assert [device.process_index for device in jax.devices()] == list(range(COUNT))
    assert jax.local_devices() == [jax.devices()[RANK]] and jax.process_count() == COUNT
    total = jax.pmap(lambda x: lax.psum(x, "i"), "i")(np.float32([RANK + 1]))
    assert total.tolist() == [COUNT * (COUNT + 1) / 2]
    assert (jnp.arange(RANK + 1) * 2).tolist() == list(range(0, 2 * RANK + 1, 2))


def refusal_on_old_jax():
    x = put(mesh_on("mlx"), np.ones((4, 12), np.float32), None, "y")
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"needs jax 0\.12"):
        x @ x.T


def utilities():
    mesh, whole = mesh_on("mlx"), np.arange(COUNT * 6, dtype=np.float32).reshape(-1, 3)
    rows = NamedSharding(mesh, P(("x", "y")))
    x = jax.make_array_from_process_local_data(rows, whole[2 * RANK : 2 * RANK + 2])
    assert (x * 2).sharding.is_equivalent_to(rows, 2)
    np.testing.assert_array_equal(multihost_utils.process_allgather(x * 2, tiled=True), whole * 2)
    assert multihost_utils.broadcast_one_to_all(np.int32(RANK + 7)) == 7
    multihost_utils.sync_global_devices("here")
    assert x.sum().item() == whole.sum()
    assert_own_shard(jax.device_put(whole, rows), whole)
    assert_own_shard(jax.device_put(x, NamedSharding(mesh, P())), whole)

    calls = []
    drawn = jax.jit(lambda x: x + io_callback(lambda s: calls.append(s) or s, x[0, 0], x.sum()))(x)
    assert_own_shard(drawn, whole + whole.sum())
    assert len(calls) == (RANK == 0)

    with jax.set_mesh(jax.make_mesh((COUNT,), ("i",), (AxisType.Explicit,))):
        y = jax.device_put(whole, P("i"))
        assert_own_shard(jnp.einsum("ij,ik->jk", y, y, out_sharding=P()), whole.T @ whole)

    if COUNT > 2:
        pair = NamedSharding(Mesh(np.array(jax.devices()[RANK // 2 * 2 :][:2]), "i"), P("i"))
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"2 devices, and there are {COUNT}"):
            jax.jit(lambda: jnp.ones(4), out_shardings=pair)()


def checkpoints():
    import orbax.checkpoint as ocp

    mesh, whole = mesh_on("mlx"), np.arange(144, dtype=np.float32).reshape(12, 12)
    folder = Path(os.environ["MLX_HOSTFILE"]).with_name("checkpoint")
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder, {"w": put(mesh, whole, "x", "y"), "b": put(mesh, whole[0])})
        checkpointer.wait_until_finished()
        like = {"w": put(mesh, whole * 0, ("y", "x")), "b": put(mesh, whole[0] * 0, "y")}
        restored = checkpointer.restore(folder, like)
    assert restored["w"].sharding == like["w"].sharding
    assert_own_shard(restored["w"], whole)
    assert_own_shard(restored["b"], whole[0])


def training():
    from examples.machines.train import BOTH_AXES, STRATEGIES, train
    from examples.train.model import Sorter

    def losses(devices, strategy):
        found = list(train(Sorter(64, 1), Mesh(devices, BOTH_AXES), strategy, 20, 16))
        return [loss for loss, _ in found], found[-1][1]

    def in_use():
        gc.collect()
        return jax.local_devices()[0].memory_stats()["bytes_in_use"]

    expected = np.zeros(20, np.float32)
    if RANK == 0:
        with jax.default_device(cpu := jax.devices("cpu")[0]):
            expected = np.float32(losses(np.array([[cpu]]), "data")[0])
    expected = multihost_utils.broadcast_one_to_all(expected)
    assert expected[-1] < 0.9 * expected[0]
    for strategy in STRATEGIES:
        before = in_use()
        got, state = losses(mesh_on("mlx").devices, strategy)
        share = sum(x.nbytes for x in jax.tree.leaves(jax.block_until_ready(state))) / COUNT
        held = (in_use() - before) / share
        print(strategy, f"error {np.abs(got / expected - 1).max():.1e}, holds {held:.3f} shares")
        np.testing.assert_allclose(got, expected, rtol=1e-4)
        assert strategy != "full" or held <= 1.2
        del state


def decoding():
    from examples.backends import Backend
    from examples.decoding import Decoder
    from examples.machines.decode import divided_over
    from examples.smollm2 import model

    def tokens(backend):
        decoder = Decoder(model, model.TINY, model.random_params(model.TINY), backend)
        return list(decoder.generate([5, 1, 40, 7, 22], 16))

    expected = tokens(
        Backend(jax.jit, lambda params: jax.device_put(params, jax.devices("cpu")[0]))
    )
    assert tokens(divided_over(Mesh(np.array(jax.devices()), ("model",)))) == expected
    assert len(set(expected)) > 3


def _total(factor=2):
    mesh = mesh_on("mlx")
    function = lambda x: lax.psum(x * factor, ("x", "y"))  # noqa: E731
    mapped = jax.shard_map(function, mesh=mesh, in_specs=P(("x", "y")), out_specs=P())
    return jax.jit(mapped)(put(mesh, np.ones(COUNT, np.float32), ("x", "y"))).item()


def fault():
    """The last process misbehaves between two collectives, as $FAULT says."""
    assert _total() == 2 * COUNT
    match os.environ["FAULT"] if RANK == COUNT - 1 else "":
        case "differs":
            _total(3)
        case "raises":
            raise ValueError("its own error")
        case "dies":
            os._exit(9)
        case "returns":
            return
        case "stalls":
            import time

            time.sleep(200)
    total = _total()
    print("went on to", total)


for name in sys.argv[1:]:
    globals()[name]()
