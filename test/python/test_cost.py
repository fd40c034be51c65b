"""The cost model, against MLX's own fused graph and its memory counter."""

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from benchmarks import measure
from benchmarks.calls import primitives
from benchmarks.workloads import WORKLOADS
from examples.backends import Backend
from jax import lax

import mps_opt
from mps_opt.compiler import load
from mps_opt.runtime.pacing import within_plan
from mps_opt.targets import cost as model
from mps_opt.targets.cost import graph
from mps_opt.targets.records import METAL

X = np.ones((64, 32), np.float32)


@pytest.fixture(autouse=True)
def plain_mlx(monkeypatch):
    monkeypatch.setenv("MPS_OPT_PLACEMENT", "mlx")
    monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "never")


def lowered(fn, *args, target="metal", **options):
    return mps_opt.jit(fn, target=target, **options).lower(*args)


def cost(fn, *args, **options):
    return lowered(fn, *args, **options).cost


class Costing:
    """A backend that notes what the model says of each call."""

    def __init__(self, target):
        self.costs, self._target = [], target
        self.backend = Backend(self._jit, mps_opt.to_mlx)

    def _jit(self, fn, **options):
        jitted, known = mps_opt.jit(fn, target=self._target, **options), []

        def call(*arguments):
            if not known:
                known.append(jitted.lower(*arguments).cost)
            self.costs += known
            return jitted(*arguments)

        return call


@pytest.mark.parametrize("name", WORKLOADS)
def test_launches_are_those_of_the_fused_graph(name, monkeypatch):
    costing = Costing("metal")
    run = WORKLOADS[name].make(True).in_jax(costing.backend)
    mx.synchronize()
    costing.costs.clear()
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")
    counted = primitives(run, fused=True, differentiates=False)
    predicted = sum(cost.launches - cost.copies for cost in costing.costs)
    assert predicted == pytest.approx(counted.total(), rel=0.1), counted


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_peak_is_that_of_the_memory_counter(name, monkeypatch):
    # Elementwise chains make the peaks of these, and the model takes such chains to be fused.
    if name in ("draws", "distances", "rollout"):
        monkeypatch.setenv("MPS_OPT_GENERATE_KERNELS", "always")
    if name == "experts-step":
        monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")
    costing, others = (
        Costing("metal" if mx.metal.is_available() else "cpu"),
        measure.settled_bytes(),
    )
    run = WORKLOADS[name].make(True).in_jax(costing.backend)
    measure.finish(run)
    peaks = []
    # A buffer is held for longer if this thread runs ahead of MLX's, so it is held back.
    for _ in range(4):
        mx.synchronize()
        mx.reset_peak_memory()
        with within_plan(0):
            measure.finish(run)
        peaks.append(mx.get_peak_memory() - others)
    assert costing.costs[-1].peak_bytes == pytest.approx(min(peaks), rel=0.25)


def test_a_product_and_a_softmax():
    found = cost(lambda x, w: jax.nn.softmax(x @ w), X, X[:32, :16])
    arguments, result = 4 * (64 * 32 + 32 * 16), 4 * 64 * 16
    assert (found.launches, found.waits, found.bytes) == (2, 0, arguments + 3 * result)
    assert found.flops == 64 * 16 * (2 * 32 + 4)
    assert (found.argument_bytes, found.peak_bytes) == (arguments, arguments + result)


def chain(x, length):
    for _ in range(length):
        x = jnp.sin(x)
    return x


@pytest.mark.parametrize(
    ("fn", "launches"),
    [
        (lambda x: chain(x, 11), 1),
        (lambda x: chain(x, 12), 2),
        (lambda x: (jnp.sin(x) + 1, jnp.sin(x) * 3), 3),
        (lambda x: (jnp.sin(x), jnp.sin(x) * 3), 1),
        (lambda x: jnp.sin(x.sum(1, keepdims=True)) + x, 2),
        (lambda x: jax.nn.softmax(x, axis=0), 4),
        (lambda x: lax.fori_loop(0, 8, lambda _, y: jnp.sin(y), x), 1),
    ],
)
def test_fusion_is_as_in_mlx(fn, launches, monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "always")
    jitted, x = mps_opt.jit(fn, target="metal"), mx.array(X)
    found = jitted.lower(x).cost
    counted = primitives(lambda: jitted(x), fused=True, differentiates=False).total()
    assert found.launches - found.copies == counted <= launches


def test_only_a_reshape_that_must_copy_is_a_launch():
    assert cost(lambda x: x.T.reshape(4, 8, 64), X).launches == 0
    found = cost(lambda x: x.T.reshape(-1), X)
    assert (found.launches, found.copies, found.bytes) == (1, 1, 2 * X.nbytes)


def test_a_complex_constant():
    assert cost(lambda x: x * 2j, X).launches >= 1


def test_a_counted_loop_counts_every_step():
    found = cost(lambda x: lax.fori_loop(0, 1000, lambda _, y: jnp.tanh(y @ x), x), X[:32])
    assert (found.launches, found.waits, found.open_loops) == (2000, 0, 0)
    assert found.peak_bytes <= 4 * X[:32].nbytes


def test_a_loop_on_data_and_a_branch_wait():
    loop = cost(lambda x: lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x), X)
    # The first test, and then a step and its test.
    assert (loop.waits, loop.open_loops, loop.launches) == (1, 1, 2 + 1 + 2)
    branch = cost(
        lambda p, x: lax.cond(p, lambda: x @ x @ x, lambda: x), True, np.ones((512, 512), "f")
    )
    assert (branch.waits, branch.flops // (2 * 512**3)) == (1, 2)


def test_linear_algebra_waits_for_the_gpu_only_where_there_is_one():
    def factor(x):
        return jnp.linalg.cholesky(x @ x.T)

    assert cost(factor, X).waits >= 1
    assert cost(factor, X, target="cpu").waits == 0


def test_a_donated_array_is_updated_in_place():
    def update(cache, row, at):
        return lax.dynamic_update_slice(cache, row, (at, 0))

    kept, donated = (cost(update, X, X[:1], 3, donate_argnums=n) for n in ((), 0))
    assert kept.peak_bytes - donated.peak_bytes == pytest.approx(X.nbytes, abs=16)
    assert kept.bytes - donated.bytes == 2 * X.nbytes


def test_items_name_their_ops_and_add_up():
    module = load(lowered(lambda x: jnp.sin(x @ x.T) * 3, X).mlx)
    items = model.itemize(module)
    names = [[op.name for op in item.ops] for item in items]
    assert names == [["mlx.matmul"], ["mlx.sin", "mlx.multiply"]]
    assert sum(item.cost.seconds for item in items) == model.cost_of(module).seconds
    assert model.cost_of_ops(items[1].ops, METAL).bytes == items[1].cost.bytes


def test_a_rule_teaches_it_an_op(monkeypatch):
    monkeypatch.setitem(graph.RULES, "mlx.sin", lambda call: model.Work(launches=7, waits=1))
    found = cost(jnp.sin, X)
    assert found.seconds == pytest.approx(
        METAL.rates.seconds(launches=7, waits=1, bytes=found.bytes)
    )


def test_a_module_must_be_lowered_first():
    with pytest.raises(mps_opt.InvalidModuleError, match="lower it first"):
        model.cost_of(load(jax.jit(jnp.sin).lower(X)))
