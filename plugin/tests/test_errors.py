"""Whatever goes wrong becomes an exception with its message, and the platform works on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

from mps_opt_plugin import backend


@pytest.fixture(autouse=True)
def still_works(monkeypatch):
    yield
    monkeypatch.undo()
    assert jnp.arange(4).sum() == 6


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_an_unsupported_op_is_named_with_its_source_line():
    call = jax.ffi.ffi_call("no_such_kernel", jax.ShapeDtypeStruct((), jnp.float32))
    with pytest.raises(
        JaxRuntimeError, match=r"UNIMPLEMENTED.*test_errors\.py:\d+.*no_such_kernel"
    ):
        jax.jit(call)(1.0)


def test_complex128_is_refused():
    with jax.enable_x64(), pytest.raises(jax.errors.JaxRuntimeError, match="MLX has no complex128"):
        jnp.exp(jax.device_put(np.ones(2, np.complex128)))


def test_a_failing_callback_reports_its_exception_and_spares_donated_arguments():
    fail = raising(ValueError("no licence \udcff"))
    x = jnp.arange(3.0)
    with pytest.raises(JaxRuntimeError, match="ValueError: no licence"):
        jax.jit(lambda x: jax.pure_callback(fail, x, x), donate_argnums=0)(x)
    np.testing.assert_array_equal(x, [0, 1, 2])


def test_a_failure_during_the_computation_reaches_every_reader(monkeypatch):
    result = jnp.arange(3.0) + 1
    monkeypatch.setattr(backend, "wait", raising(RuntimeError("[metal] the GPU hung")))
    with pytest.raises(JaxRuntimeError, match="the GPU hung"):
        result.block_until_ready()
    monkeypatch.undo()
    for read in (np.asarray, jnp.negative):
        with pytest.raises(JaxRuntimeError, match="the GPU hung"):
            read(result)


def test_a_failure_reaches_every_result_of_the_call(monkeypatch):
    first, second = jax.jit(lambda x: (x + 1, x * 2))(np.ones(3))
    monkeypatch.setattr(backend, "wait", raising(RuntimeError("[metal] the GPU hung")))
    with pytest.raises(JaxRuntimeError, match="the GPU hung"):
        first.block_until_ready()
    monkeypatch.undo()
    with pytest.raises(JaxRuntimeError, match="the GPU hung"):
        np.asarray(second)


def test_running_out_of_memory_has_its_status():
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jax.jit(lambda x: x[:, None, None] * x[:, None] * x)(np.ones(2**17)).block_until_ready()


def test_a_program_that_calls_back_is_not_serialized():
    compiled = jax.jit(lambda x: jax.pure_callback(np.sin, x, x)).lower(jnp.ones(2)).compile()
    with pytest.raises(JaxRuntimeError, match=r"UNIMPLEMENTED.*(?i:callback|calls back)"):
        compiled.runtime_executable().serialize()
