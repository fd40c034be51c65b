"""What `mps_opt.jit` promises of donation, threads, memory and JAX's debugging tools."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax.experimental import checkify

import mps_opt
from mps_opt import drafts
from mps_opt.runtime import threads
from support.trees import assert_same


@pytest.fixture(autouse=True)
def without_the_cpp_compiler(monkeypatch):
    monkeypatch.setenv("MPS_OPT_COMPILE_KERNELS", "never")


def on_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def address(array):
    return np.asarray(array).ctypes.data


@pytest.mark.parametrize("view", [np.asarray, memoryview, np.from_dlpack, lambda w: w[:]])
@pytest.mark.parametrize("wrap", [lambda w: w, lambda w: {"w": w}], ids=["bare", "in_a_tree"])
def test_donation_spares_a_view(view, wrap):
    step = mps_opt.jit(lambda tree: jax.tree.map(lambda w: w + 1, tree), donate_argnums=0)
    state = [step(wrap(mx.ones(4096)))]
    best = view(jax.tree.leaves(state)[0])
    for _ in range(3):
        state.append(step(state.pop()))
    assert jax.tree.leaves(state)[0][0] == 5
    state.clear()
    mx.clear_cache()
    assert np.asarray(best).tolist() == [2] * 4096


def test_donation_spares_a_view_from_before_the_first_import():
    code = """if True:
        import mlx.core as mx, numpy as np
        best = np.asarray(w := mx.array(np.ones(4096, "f")))
        import mps_opt
        assert mps_opt.jit(lambda w: w + 1, donate_argnums=0)(w)[0] == 2 and best[0] == 1
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


@pytest.mark.parametrize("call", [lambda f, x: f(x), on_a_new_thread])
def test_a_tree_is_updated_in_place_on_any_thread(call):
    step = mps_opt.jit(lambda tree: {"w": tree["w"] + 1}, donate_argnums=0)
    old = step({"w": mx.ones(4096)})
    before = address(old["w"])
    assert address(call(step, old)["w"]) == before


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.tolist(),
        lambda x: x[0],
        lambda x: x + 1,
        lambda x: mx.sum(x).item(),
        np.asarray,
        list,
        mps_opt.to_jax,
    ],
)
def test_reading_a_donated_array_raises(read):
    mps_opt.jit(jnp.add, donate_argnums=(0, 1))(old := mx.ones(3), old)
    assert (old.shape, old.dtype) == ((3,), mx.float32) and "donated" in repr(old)
    with pytest.raises(RuntimeError):
        read(old)


@pytest.mark.parametrize("move", [jnp.asarray, mx.array])
@pytest.mark.parametrize("outer", [lambda f: f, jax.vmap, jax.jit])
@pytest.mark.parametrize(("switch", "x"), [(jax.debug_nans, -1.0), (jax.debug_infs, 0.0)])
def test_jax_can_debug_nans_and_infinities(move, outer, switch, x):
    log = mps_opt.jit(jnp.log, donate_argnums=0)
    move = move if outer(log) is log else jnp.asarray
    with switch(True):
        assert outer(log)(move([1.0]))[0] == 0
        with pytest.raises(FloatingPointError, match="invalid value"):
            outer(log)(move([x]))


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit])
def test_checkify_sees_inside(outer):
    @mps_opt.jit
    def pick(x, i):
        checkify.check(i != 1, "not {i}", i=i)
        return jnp.log(x)[i]

    checked, x = outer(checkify.checkify(pick, checkify.all_checks)), jnp.ones(3)
    assert checked(x, 0)[0].get() is None and checked(x, 0)[1] == 0
    for arguments, message in [((x, 1), "not 1"), ((-x, 0), "nan"), ((x, 7), "out-of-bounds")]:
        assert message in checked(*arguments)[0].get()


def test_clearing_the_caches_of_jax_retraces():
    scale = [2]
    times = mps_opt.jit(lambda x: x * scale[0])
    assert times(1) == 2
    scale[0] = 3
    jax.clear_caches()
    assert times(1) == 3


def test_weak_types_pass_through_mlx():
    x, scale = mx.ones(2, mx.bfloat16), mps_opt.jit(jnp.multiply)
    rate = mps_opt.jit(lambda x, rate: rate / 2)(x, 1.0)
    assert isinstance(rate, mx.array) and mps_opt.to_jax(rate).weak_type
    for weak in (rate, mps_opt.to_mlx(jnp.asarray(0.5))):
        assert_same(scale(x, weak), jnp.full(2, 0.5, jnp.bfloat16))
        assert jax.jit(lambda x, weak=weak: scale(x, weak))(mps_opt.to_jax(x)).dtype == jnp.bfloat16
    assert scale(x, mx.array(0.5)).dtype == mx.float32


def test_steps_that_are_never_read_do_not_pile_up():
    step, w = mps_opt.jit(lambda w, x: w + x[0]), mx.zeros(64)
    batch, before = np.ones((256, 64), np.float32), mx.get_active_memory()
    for _ in range(300):
        w = step(w, batch)
    assert mx.get_active_memory() - before < 100 * batch.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="counts the entries of /proc")
@pytest.mark.parametrize(
    ("outer", "x"), [(None, mx.array([1.0])), (None, 1.0), (jax.vmap, np.ones(2))]
)
def test_a_thread_for_each_request_leaves_none_behind(outer, x):
    serve = (outer or (lambda f: f))(mps_opt.jit(lambda x: x + 1))
    on_a_new_thread(serve, x)
    before = len(os.listdir("/proc/self/task"))
    for _ in range(30):
        assert np.asarray(on_a_new_thread(serve, x)).max() == 2
    assert len(os.listdir("/proc/self/task")) < before + 10


def test_several_threads_read_one_result():
    square = mps_opt.jit(lambda x: x @ x)
    results = [square(mx.ones((32, 32))) for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda y: y[0, 0].item(), results * 4)) == {32}


@pytest.mark.parametrize("call", [lambda f, x: f(x), on_a_new_thread])
def test_it_works_inside_the_transformations_of_mlx(call):
    square = mps_opt.jit(lambda x: x * x)
    assert call(lambda x: mx.grad(square)(mx.array(x)).item(), 3.0) == 6
    assert call(lambda x: mx.vmap(square)(mx.array(x)).tolist(), [3.0]) == [9]


@pytest.mark.parametrize("others", [[], [True], [False]])
def test_a_gpu_is_waited_for_only_beside_threads_that_could_share_a_result(others, monkeypatch):
    running = [mock.Mock(daemon=is_daemon) for is_daemon in [False, *others]]
    monkeypatch.setattr(threading, "enumerate", lambda: running)
    monkeypatch.setattr(threading, "active_count", lambda: len(running))
    monkeypatch.setattr(mx, "default_device", lambda: mx.gpu)
    monkeypatch.setattr(mx, "eval", mock.Mock())
    threads.publish([mx.ones(2)])
    assert mx.eval.called == (others == [False])


def refuses(double):
    with pytest.raises(mps_opt.MpsOptError, match="spawn"):
        double(np.ones(4, np.float32))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_raises():
    (double := mps_opt.jit(lambda x: x + x))(np.ones(4, np.float32))
    child = multiprocessing.get_context("fork").Process(target=refuses, args=[double])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("varied", ["shape", "mlx_shape", "static"])
def test_only_the_variants_in_use_stay_in_memory(varied, monkeypatch):
    monkeypatch.setenv("MPS_OPT_MAX_VARIANTS", "3")
    fn, held = mps_opt.jit(lambda x, n: x * n, static_argnums=1), []
    zeros = mx.zeros if varied == "mlx_shape" else np.zeros
    for size in range(1, 7):
        for n in (1, size):
            arguments = (zeros(1), n) if varied == "static" else (zeros(n), 1)
            fn(*arguments)
        lowered = fn.lower(*arguments)
        held.append(
            [weakref.ref(lowered.compile().executable), weakref.ref(lowered._computation.jaxpr)]
        )
    gc.collect()
    for kind in zip(*held, strict=True):
        assert [each() is not None for each in kind] == [True, False, False, False, True, True]


def test_an_export_removes_what_a_killed_one_left(tmp_path):
    code = f"""if True:
        import os, pathlib, mps_opt.drafts
        with mps_opt.drafts.draft_folder(pathlib.Path({str(tmp_path)!r})) as folder:
            (folder / "draft").mkdir()
            os.kill(os.getpid(), {int(signal.SIGKILL)})
    """
    subprocess.run([sys.executable, "-c", code], check=False)
    (abandoned,) = tmp_path.iterdir()
    (tmp_path / ".mps-opt-notes").mkdir()
    with drafts.draft_folder(tmp_path / ".mps-opt-notes") as elsewhere:
        (elsewhere / "file").touch()
        drafts.remove_abandoned(elsewhere.parent)
        mps_opt.export(jnp.negative, jnp.ones(2), path=tmp_path / "port")
        assert elsewhere.exists() and not abandoned.exists()


def test_a_function_compiled_for_every_size_takes_mlx_arrays():
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), np.float32)
    compiled = mps_opt.jit(lambda x: x.sum(0)).lower(rows).compile()
    assert [compiled(mx.ones((n, 2))).tolist() for n in (3, 5)] == [[3, 3], [5, 5]]
