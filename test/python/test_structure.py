"""Dots, sums and convolutions that the table of cases cannot check against XLA on every engine."""

import jax
import numpy as np
import pytest
from jax import lax

import mps_opt
from mps_opt.passes.lower import patches
from support.case import Case, integers, normal
from support.engines import after, count, run_on_mlx


def text_of(function, *arguments):
    return Case("", function, arguments).text()


def tensor(x):
    return f"tensor<{''.join(f'{n}x' for n in x.shape)}{x.dtype.kind}32>"


def one_op(name, attributes, arguments, result):
    names, types = [f"%x{i}" for i in range(len(arguments))], list(map(tensor, arguments))
    parameters = ", ".join(map("{}: {}".format, names, types))
    return f"""
    func.func @main({parameters}) -> {tensor(result)} {{
      %y = "{name}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {tensor(result)}
      return %y : {tensor(result)}
    }}"""


def assert_gives(module, arguments, expected, **options):
    [result] = run_on_mlx(module, *arguments, **options)
    np.testing.assert_allclose(result, expected, rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize("shape", [(1_000_003,), (1000, 1000), (3, 40_000)])
def test_long_sums_do_not_drift_on_the_cpu(shape):
    x = np.full(shape, 0.1, np.float32)
    assert_gives(text_of(lambda x: x.sum(), x), [x], x.sum(dtype=np.float64), target="cpu")


def test_long_running_sums_do_not_drift_on_the_cpu():
    x = np.full(100_000, 0.1, np.float32)
    assert_gives(text_of(lambda x: x.cumsum(), x), [x], x.cumsum(dtype=np.float64), target="cpu")


@pytest.mark.parametrize("dtype", [jax.numpy.bfloat16, np.float16])
def test_16_bit_running_sums_keep_growing(dtype):
    x = np.ones(5000, dtype)
    [result] = run_on_mlx(text_of(lambda x: lax.cumsum(x), x), x)
    np.testing.assert_array_equal(result, np.arange(1, 5001).astype(dtype))


def test_code_size_is_logarithmic_in_the_length_of_a_general_reduction():
    x = jax.ShapeDtypeStruct((1 << 20,), np.int32)
    lowered = after(text_of(lambda x: lax.reduce_xor(x, [0]), x), "lower-to-mlx=metal")
    assert count(lowered, "mlx.bitwise_xor") <= 21


def test_large_patches_are_taken_a_part_of_the_kernel_at_a_time(monkeypatch):
    monkeypatch.setattr(patches, "PATCH_LIMIT", 200)
    arguments = integers(-99, 99, 1, 2, 7, 6), integers(-99, 99, 3, 2, 3, 3)

    def function(x, kernel):
        return lax.conv_general_dilated(x, kernel, (2, 1), "SAME", rhs_dilation=(1, 2))

    module = text_of(function, *arguments)
    assert count(after(module, "lower-to-mlx=metal"), "mlx.sum") > 1
    np.testing.assert_array_equal(run_on_mlx(module, *arguments)[0], function(*arguments))


@pytest.mark.parametrize("formula", ["bik,kjb->jb", "bik,kjb->ibj", "bik->ki"])
def test_einsum(formula):
    arguments = [normal(2, 3, 4), normal(4, 5, 2)][: formula.count(",") + 1]
    expected = np.einsum(formula, *arguments)
    name = "stablehlo.einsum" if len(arguments) == 2 else "stablehlo.unary_einsum"
    module = one_op(name, f'einsum_config = "{formula}"', arguments, expected)
    assert_gives(module, arguments, expected)


@pytest.mark.parametrize("formula", ["ii->i", "...i->i", "ij->k", "ij"])
def test_other_einsums_are_refused(formula):
    attribute = f'einsum_config = "{formula}"'
    module = one_op("stablehlo.unary_einsum", attribute, [normal(3, 3)], normal(3))
    with pytest.raises(mps_opt.UnsupportedError, match="each axis its own letter"):
        mps_opt.compile(module)


def test_dot():
    arguments = normal(3, 4), normal(4)
    expected = np.dot(*arguments)
    assert_gives(one_op("stablehlo.dot", "", arguments, expected), arguments, expected)


RAGGED_DOTS = {
    "rows": ([(7, 4), (3, 4, 5)], [2, 0, 4], (([1], [1]), ([], [])), [0], [0]),
    "transposed": ([(4, 7), (5, 3, 4)], [3, 3, 1], (([0], [2]), ([], [])), [1], [1]),
    "contraction": ([(4, 7), (7, 5)], [2, 1, 3], (([1], [0]), ([], [])), [1], []),
    "batched": ([(2, 6, 4), (2, 2, 4, 5)], [[2, 4], [5, 0]], (([2], [2]), ([0], [1])), [1], [0]),
}


@pytest.mark.parametrize("name", RAGGED_DOTS)
def test_ragged_dot(name):
    shapes, sizes, (contracting, batching), ragged, group = RAGGED_DOTS[name]
    arguments = [normal(*shapes[0]), normal(*shapes[1]), np.int32(sizes)]
    numbers = lax.RaggedDotDimensionNumbers((contracting, batching), ragged, group)
    expected = np.asarray(lax.ragged_dot_general(*arguments, numbers))
    attribute = f"""ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_batching_dimensions = {batching[0]}, rhs_batching_dimensions = {batching[1]},
      lhs_contracting_dimensions = {contracting[0]}, rhs_contracting_dimensions = {contracting[1]},
      lhs_ragged_dimensions = {ragged}, rhs_group_dimensions = {group}>"""
    assert_gives(one_op("chlo.ragged_dot", attribute, arguments, expected), arguments, expected)


def test_a_reducer_that_builds_arrays_is_refused():
    def largest(x):
        return lax.reduce(x, 0.0, lambda a, b: jax.numpy.stack([a, b]).max(), [1])

    with pytest.raises(mps_opt.UnsupportedError, match="only elementwise ops"):
        mps_opt.compile(text_of(largest, normal(3, 12)))
