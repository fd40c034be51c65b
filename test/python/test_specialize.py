"""A shape-polymorphic export, specialised to the shapes of its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mps_opt import InvalidModuleError, UnsupportedError
from mps_opt.api import load
from mps_opt.ir.types import TensorType
from mps_opt.passes.stablehlo.specialize import is_polymorphic, specialize
from support.engines import run_on_mlx, run_on_xla

F32 = np.dtype(np.float32)


def exported(function, *shapes, **options):
    scope = jax.export.SymbolicScope()
    shapes = [jax.export.symbolic_shape(shape, scope=scope) for shape in shapes]
    arguments = [jax.ShapeDtypeStruct(shape, F32) for shape in shapes]
    return load(jax.export.export(jax.jit(function), **options)(*arguments))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: jnp.concatenate([x, x]).reshape(-1, 2).mean(0) + jnp.arange(x.shape[0]).sum(),
        lambda x: jax.lax.scan(lambda total, row: (total + row, total), x[0], x)[1],
        lambda x: jnp.pad(jnp.cumsum(x, 0), ((1, x.shape[0]), (0, 0)))[1:-1],
        lambda x: jax.lax.top_k(x.T, x.shape[0] // 2)[0],
    ],
    ids=["identity", "reshape", "scan", "windows", "top_k"],
)
@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"]], ids="+".join)
def test_agrees_with_jax_at_each_size(function, platforms):
    module = exported(function, "2*b, 4", platforms=platforms)
    before = str(module)
    assert is_polymorphic(module)
    for rows in (2, 6):
        x = np.arange(rows * 4, dtype=F32).reshape(rows, 4)
        static = specialize(module, [TensorType(x.shape, F32)])
        assert not is_polymorphic(static)
        assert "?x" not in str(static)
        np.testing.assert_allclose(run_on_xla(str(static), x)[0], function(x), rtol=1e-6)
    assert str(module) == before


@pytest.mark.parametrize(
    ("shapes", "dtype", "reason"),
    [
        ([(3, 4), (3,)], F32, "remainder 1 when computing the value of 'b'"),
        ([(4, 4), (6,)], F32, "inconsistency"),
        ([(0, 4), (0,)], F32, ">= 1"),
        ([(2, 5), (2,)], F32, r"argument 0 must be tensor<\?x4xf32>, not tensor<2x5xf32>"),
        ([(2,), (2,)], F32, "argument 0 must be"),
        ([(2, 4), (2,)], np.dtype(np.int32), "not tensor<2x4xi32>"),
        ([(2, 4)], F32, "takes 2 arguments, but got 1"),
    ],
)
def test_shapes_that_break_the_constraints_are_refused(shapes, dtype, reason):
    module = exported(lambda x, y: x * y[:, None], "2*b, 4", "2*b")
    with pytest.raises(InvalidModuleError, match=reason):
        specialize(module, [TensorType(shape, dtype) for shape in shapes])


def test_a_handwritten_function_of_any_name():
    module = load("""
      func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
        %0 = call @main(%x) : (tensor<?xf32>) -> tensor<?xf32>
        return %0 : tensor<?xf32>
      }
      func.func private @main(%x: tensor<?xf32>) -> tensor<?xf32> {
        %0 = stablehlo.add %x, %x : tensor<?xf32>
        return %0 : tensor<?xf32>
      }""")
    static = specialize(module, [TensorType((3,), F32)])
    np.testing.assert_array_equal(run_on_xla(str(static), np.ones(3, F32))[0], [2, 2, 2])


def test_a_static_program_that_calls_a_polymorphic_export_is_refined_as_it_loads():
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), F32)
    inner = jax.export.export(jax.jit(lambda x: x.mean(0)))(rows)
    x = np.arange(12, dtype=F32).reshape(3, 4)
    module = load(jax.jit(inner.call).lower(x))
    assert "?x" not in str(module)
    np.testing.assert_allclose(run_on_mlx(module, x)[0], x.mean(0), rtol=1e-6)


def test_a_shape_that_depends_on_data_is_refused():
    module = load("""
      func.func @main(%x: tensor<?xf32>, %n: tensor<1xi32>) -> tensor<?xi32> {
        %0 = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
        return %0 : tensor<?xi32>
      }""")
    with pytest.raises(UnsupportedError, match="a shape depends on data"):
        specialize(module, [TensorType((3,), F32), TensorType((1,), np.dtype(np.int32))])
