"""Sharded programs, on threads that stand in for processes, against XLA on one device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from build_tools.sweeps.sharded import PROGRAMS, check, lower_on
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import mps_opt
from mps_opt.passes.stablehlo.partition import worker
from mps_opt.targets.cost import cost_of
from support.case import integers, normal
from support.engines import count
from support.ring import on_threads, run_sharded

IS_NEW = jax.__version_info__ >= (0, 12)


def mesh_of(*sizes):
    return AbstractMesh(sizes, ("x", "y")[: len(sizes)], (AxisType.Auto,) * len(sizes))


def mapped(function, mesh, *arrays):
    """The text of `function` on each device's rows."""
    rows = P(mesh.axis_names)
    inner = jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    return lower_on(mesh, inner, [(x, rows) for x in arrays])


def optimized(text):
    """On an old jax, None, once it is clear that the refusal names the version."""
    if IS_NEW:
        return mps_opt.optimize(text, lower=True, target="metal")
    with pytest.raises(mps_opt.UnsupportedError, match=r"stablehlo.* needs jax 0\.12"):
        mps_opt.optimize(text)
    return None


# Shardy alone aborts on the first five, and leaves a collective out of the next.
@pytest.mark.parametrize(
    "name",
    [
        "argmax",
        "slices",
        "reshape",
        "random",
        "pool",
        "reducers",
        "activations",
        "embedding",
        "scan",
        "uneven",
    ],
)
def test_automatic_sharding(name):
    function, *arguments = PROGRAMS[name]
    if IS_NEW:
        check(mesh_of(2, 2), function, arguments)
    else:
        optimized(lower_on(mesh_of(2, 2), function, arguments))


def expected_collectives(x, size):
    """NumPy's answer for one group. `x` has a row for each member."""
    wide = x.astype(np.float64)
    total = np.broadcast_to(wide.sum(0), x.shape)
    return [
        total,
        np.broadcast_to(wide.max(0), x.shape),
        np.stack([np.concatenate(x, 1)] * size),
        np.stack(np.split(total[0], size, 1)),
        np.stack([np.concatenate(part) for part in np.split(x, size, 2)]),
        np.stack([x[-1] if place == 0 else x[0] * (place == size // 2) for place in range(size)]),
        np.broadcast_to(np.arange(size)[:, None, None], x.shape),
    ]


@pytest.mark.parametrize(
    ("sizes", "axis", "dtype", "rows", "target"),
    [
        ((2,), "x", np.int8, 3, "metal"),
        ((3,), "x", jnp.bfloat16, 5, "metal"),
        ((5,), "x", np.float32, 301, "cpu"),
        ((3, 2), "x", np.float16, 601, "metal"),
        ((2, 3), "y", np.uint32, 1, "cpu"),
        ((3, 2), "x", np.float32, 2, "cuda"),
    ],
)
def test_collectives(sizes, axis, dtype, rows, target):
    mesh = mesh_of(*sizes)
    size, x = mesh.shape[axis], integers(0, 20, *sizes, rows, 30).astype(dtype)
    if dtype == np.float32:
        x.flat[[0, -1]] = np.nan

    def local(x):
        return [
            lax.psum(x, axis),
            lax.pmax(x, axis),
            lax.all_gather(x, axis, axis=1, tiled=True),
            lax.psum_scatter(x, axis, scatter_dimension=1, tiled=True),
            lax.all_to_all(x, axis, 1, 0, tiled=True),
            lax.ppermute(jnp.nan_to_num(x), axis, [(0, size // 2), (size - 1, 0)]),
            jnp.full_like(x, lax.axis_index(axis)),
        ]

    def by_group(y):
        grouped = np.moveaxis(y.reshape(*sizes, -1, y.shape[-1]), "xy".index(axis), -3)
        return grouped.reshape(-1, *grouped.shape[-3:])

    flat = x.reshape(-1, 30)
    results = run_sharded(mapped(local, mesh, flat), flat, target=target)
    for index, group in enumerate(by_group(flat)):
        expected = expected_collectives(group, size)
        expected[5] = expected_collectives(np.nan_to_num(group), size)[5]
        for got, want in zip(results, expected, strict=True):
            assert got.dtype == dtype
            np.testing.assert_array_equal(by_group(got)[index].astype(float), want.astype(float))


def test_a_sum_of_16_bit_floats_rounds_once():
    x = np.array([256, 1, 1, 1, 1], jnp.bfloat16)
    [total] = run_sharded(mapped(lambda x: lax.psum(x, "x"), mesh_of(5), x), x)
    assert total.tolist() == [260] * 5


def test_devices_may_be_in_another_order_than_processes():
    def local(x):
        return lax.all_gather(x, "x", tiled=True) * (lax.axis_index("x") + 1)

    x = np.int32([1, 2, 3])
    [result] = run_sharded(mapped(local, mesh_of(3), x), x, ranks="2,0,1")
    assert result.tolist() == [1, 2, 3, 2, 4, 6, 3, 6, 9]


def test_each_shard_of_a_layer_is_fused():
    def layer(x, weights, out):
        x = x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6)
        q, k, v = jnp.einsum("btd,dchk->cbthk", x, weights)
        return jnp.einsum("bthk,hkd->btd", jax.nn.dot_product_attention(q, k, v), out)

    arguments = [(normal(2, 6, 8), P("x")), (normal(8, 3, 4, 8), P(None, None, "y"))]
    arguments.append((normal(4, 8, 8), P("y")))
    if module := optimized(lower_on(mesh_of(2, 2), layer, arguments)):
        assert count(module, "mlx.fast.scaled_dot_product_attention") == 1
        assert count(module, "mlx.fast.rms_norm") == 1
        assert count(module, "mlx.distributed.permute") == 1


@pytest.mark.parametrize("spec", [P(), P("x")])
def test_the_gradients_of_a_step_are_reduced_together(spec):
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w)
        return (x * x).sum()

    def gradients(x, *weights):
        sharding = NamedSharding(mesh_of(4), spec)
        return lax.with_sharding_constraint(jax.grad(loss)(weights, x), sharding)

    arguments = [(normal(64, 8), P("x")), *((normal(8, 8, seed=k), spec) for k in range(3))]
    if module := optimized(text := lower_on(mesh_of(4), gradients, arguments)):
        x, *weights = (x for x, _ in arguments)
        expected = jax.grad(loss)(weights, x)
        np.testing.assert_allclose(run_sharded(text, x, *weights), expected, atol=1e-4)
        calls = [count(module, f"mlx.distributed.{name}") for name in ("all_sum", "permute")]
        assert calls == ([0, 3] if spec else [1, 0])


def test_the_cost_model_counts_what_is_sent():
    x = normal(4, 1000)
    summed = mapped(lambda x: lax.psum(x, "x"), mesh_of(4), x)
    shifted = mapped(lambda x: lax.ppermute(x, "x", [(0, 2), (1, 0)]), mesh_of(4), x)
    costs = [cost_of(mps_opt.optimize(text, lower=True)) for text in (summed, shifted)]
    # Three messages of eight bytes say that all processes run this program.
    assert [(cost.messages - 3, cost.bytes_sent - 24) for cost in costs] == [(6, 6000), (3, 12000)]


def test_a_collective_in_a_loop_that_some_leave_early_is_an_error():
    def local(x):
        return lax.while_loop(lambda x: x[0] < 10, lambda x: x + lax.psum(x, "x"), x)

    text = mapped(local, mesh_of(2), np.int32([1, 2]))
    assert run_sharded(text, np.int32([1, 2]))[0].tolist() == [13, 14]
    with pytest.raises(RuntimeError, match="disagree at a branch or loop"):
        run_sharded(text, np.int32([1, 20]))


def test_processes_that_run_different_programs_say_so():
    def run(rank, world):
        with pytest.raises(RuntimeError, match=f"process {1 - rank} runs a different program"):
            world.begin(2, "ab"[rank])

    on_threads(2, run)


def test_one_process_refuses_a_program_for_several():
    executable = mps_opt.compile(mapped(lambda x: lax.psum(x, "x"), mesh_of(3), normal(3)))
    with pytest.raises(RuntimeError, match=r"laid out for 3 processes, and there are 1.*-n 3"):
        executable(normal(1))


def test_a_replicated_module_runs_in_one_process():
    module = """module attributes {mhlo.num_partitions = 4 : i32} {
      func.func @main(%x: tensor<2xf32> {mhlo.sharding = "{replicated}"}) -> tensor<2xf32> {
        %y = stablehlo.negate %x : tensor<2xf32>
        return %y : tensor<2xf32>
      }
    }"""
    assert mps_opt.compile(module)(np.float32([1, 2]))[0].tolist() == [-1, -2]


def test_a_crash_of_the_partitioner_is_an_error_that_the_next_module_survives():
    text = mapped(lambda x: lax.psum(x, "x"), mesh_of(2), normal(2))
    worker._worker().process.kill()
    with pytest.raises(mps_opt.UnsupportedError, match="Shardy cannot partition"):
        mps_opt.optimize(text)
    assert "all_reduce" in str(mps_opt.optimize(text))
