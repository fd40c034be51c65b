"""What a compiled function says about itself, and how arrays reach other libraries."""

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax.experimental import serialize_executable
from jax.experimental.layout import Format, Layout

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_text_cost_and_memory():
    compiled = jax.jit(lambda x: jnp.tanh(x @ x.T) @ x, donate_argnums=0).lower(X).compile()
    cost, memory = compiled.cost_analysis(), compiled.memory_analysis()
    assert "tanh" in compiled.as_text() and compiled.out_info.shape == (2, 3)
    assert (cost["flops"], cost["launches"]) == (24 + 4 + 24, 3)
    assert memory.argument_size_in_bytes == memory.alias_size_in_bytes == X.nbytes
    assert memory.temp_size_in_bytes > 0


def test_a_serialized_executable_runs():
    parts = serialize_executable.serialize(jax.jit(lambda x: x @ x.T).lower(X).compile())
    result = serialize_executable.deserialize_and_load(*parts)(X)
    assert result.device.platform == "mlx" and (result == X @ X.T).all()


def test_a_layout_follows_its_array_and_changes_no_value():
    x = jnp.asarray(X)
    by_columns = jax.device_put(x, Format(Layout((1, 0)), x.sharding))
    assert (x.format.layout.major_to_minor, by_columns.format.layout.major_to_minor) == (
        (0, 1),
        (1, 0),
    )
    np.testing.assert_array_equal(by_columns, X)
    np.testing.assert_array_equal(by_columns + x, 2 * X)


def test_dlpack():
    x = jnp.asarray(X).T
    np.testing.assert_array_equal(np.from_dlpack(x), X.T)
    assert mx.array(x.astype(jnp.bfloat16)).tolist() == X.T.tolist()
    with pytest.raises(BufferError, match="as a copy"):
        x.__dlpack__(copy=False)
