"""Sharded programs on real processes, which MLX's ring joins over the loopback address."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from launching import free_ports, launch, succeed

PROGRAMS = Path(__file__).with_name("sharded_programs.py")
IS_NEW = jax.__version_info__ >= (0, 12)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def run(count, *names, folder, **variables):
    variables = {"JAX_NUM_CPU_DEVICES": str(count), "MPS_OPT_PLACEMENT": "mlx"} | variables
    return succeed(count, [PROGRAMS, *names], folder, **variables)


@pytest.mark.parametrize("count", [long(2), long(3), long(4)])
def test_each_collective_agrees_with_xla(count, tmp_path):
    run(count, "maps", "collectives", folder=tmp_path, MPS_OPT_TARGET="metal")


@pytest.mark.parametrize("count", [2, long(4)])
def test_the_model_of_several_processes(count, tmp_path):
    names = ["utilities", "checkpoints"] if IS_NEW else ["refusal_on_old_jax"]
    run(count, "maps", *names, folder=tmp_path, MPS_OPT_PLACEMENT="auto")


@pytest.mark.long
@pytest.mark.parametrize("count", [2, 4] * IS_NEW)
def test_the_examples_follow_the_cpu_backend(count, tmp_path):
    run(count, "training", "decoding", folder=tmp_path, MPS_OPT_TARGET="metal")


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("differs", "process 2 runs a different program"),
        ("returns", "process 2 has ended"),
        ("raises", "another process has died"),
        ("dies", "another process has died"),
        ("stalls", "did not join this call within 20 seconds"),
    ],
)
def test_a_fault_of_one_process_ends_all(fault, message, tmp_path):
    limit = {"MPS_OPT_PEER_TIMEOUT": "20"} if fault == "stalls" else {}
    ended = launch(3, [PROGRAMS, "fault"], tmp_path, timeout=120, FAULT=fault, **limit)
    assert all(each.status and "went on" not in each.output for each in ended), ended
    assert any(message in each.output for each in ended[:2]), ended


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 2])
def test_the_launcher(count):
    script = """
import jax, numpy as np
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.int32([jax.process_index() + 1]))[0]
print(f"sum {total}")
"""
    command = [Path(sys.executable).with_name("mlx.launch"), "--backend", "ring", "-n", str(count)]
    command += ["--hosts", "127.0.0.1", "--starting-port", str(free_ports(count)[0])]
    command += ["--env", "JAX_PLATFORMS=mlx", "--", sys.executable, "-c", script]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as launcher:
        try:
            output, errors = launcher.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(launcher.pid, 9)
            raise
    assert output.count(f"sum {count * (count + 1) // 2}") == count, output + errors
    assert "exited with" not in errors


EXPORT = """
import sys, jax, numpy as np, mps_opt
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

mesh, rng = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y")), np.random.default_rng(0)
put = lambda shape, *spec: jax.device_put(
    rng.standard_normal(shape, np.float32), NamedSharding(mesh, P(*spec))
)
params = {"up": put((16, 64), None, "y"), "down": put((64, 8), ("x", "y")), "bias": put((8,))}

def step(x, state):
    y = jax.nn.silu(x @ params["up"]) @ params["down"] + params["bias"]
    return y, state + y.sum()

x, state = put((4, 16)), put((6, 2), "x")
mps_opt.export(step, x, state, path=sys.argv[1], target="metal")
np.savez(sys.argv[1] + "/arrays", x, state, *step(x, state))
"""
RUN_EXPORT = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "numpy", "mps_opt"]))
sys.path.append(sys.argv[1])
import mlx.core as mx, model

x, state, y, new = (mx.load(sys.argv[1] + "/arrays.npz")[f"arr_{k}"] for k in range(4))
rows = slice(0, 3) if mx.distributed.init().rank() < 2 else slice(3, 6)
shapes = {name: w.shape for name, w in model.weights.items()}
assert shapes == {"up": (16, 32), "down": (16, 8), "bias": (8,)}, shapes
for _ in range(2):
    got = model.Model()(x, state[rows])
    for ours, theirs in list(zip(got, (y, new[rows])))[:: 1 if rows.start else -1]:
        assert mx.allclose(ours, theirs, rtol=1e-4, atol=1e-3), (ours, theirs)
"""


@pytest.mark.parametrize("count", [4] * IS_NEW)
def test_an_export_runs_with_mlx_alone(count, tmp_path, run_script):
    folder = tmp_path / "port"
    script = f"import sys; sys.argv[1:] = [{str(folder)!r}]" + EXPORT
    done = run_script(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(count))
    assert done.returncode == 0, done.stderr
    succeed(count, ["-c", RUN_EXPORT, folder], tmp_path, MLX_DISABLE_COMPILE="1")
    alone = run_script(f"import sys; sys.path.append({str(folder)!r}); import model")
    assert "laid out for 4 processes, and there are 1" in alone.stderr
