import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.case import Case, integers, normal

NHWC = ("NHWC", "HWIO", "NHWC")
IMAGE = normal(2, 7, 6, 4)


def conv(strides=(1, 1), padding="SAME", layout=NHWC, **options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=layout, **options
    )


def with_gradients(function):
    def all_three(x, w):
        y, pullback = jax.vjp(function, x, w)
        return y, pullback(jnp.sin(y))

    return all_three


def network(x, first, second):
    hidden = jnp.tanh(conv()(x, first))
    pooled = lax.reduce_window(hidden, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return conv((2, 1))(pooled, second)


def channels_first(x, kernel, mixer, bias):
    """Bias, group norm, pooling, a residual and a concatenation, between convolutions."""
    layer = conv(layout=None)
    hidden = jnp.tanh(layer(x, kernel) + bias[:, None, None])
    groups = hidden.reshape(2, 2, 2, 7, 6)
    hidden = (groups - groups.mean((2, 3, 4), keepdims=True)).reshape(hidden.shape)
    hidden = lax.reduce_window(hidden, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")
    both = jnp.concatenate([hidden + layer(hidden, kernel), hidden[:, 1:]], 1)
    return layer(jnp.tanh(layer(both, mixer)), kernel).mean((2, 3))


CHANNELS_FIRST = normal(2, 4, 7, 6), normal(4, 4, 3, 3) / 6, normal(4, 7, 1, 1) / 3, normal(4)

REVERSED_WINDOW = """
func.func @main(%x: tensor<1x5x2xf32>, %w: tensor<3x2x4xf32>) -> tensor<1x3x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
    window = {reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x5x2xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}"""

CASES = [
    Case(
        "channels_first_transposes_only_arguments",
        channels_first,
        CHANNELS_FIRST,
        calls={"mlx.transpose": 3},
    ),
    Case(
        "channels_first_gradient",
        jax.grad(lambda *xs: jnp.square(channels_first(*xs)).sum(), (0, 1, 2, 3)),
        CHANNELS_FIRST,
    ),
    Case(
        "only_kernels_are_transposed",
        network,
        (IMAGE, normal(3, 3, 4, 5), normal(2, 2, 5, 3)),
        calls={"mlx.conv_general": 2, "mlx.transpose": 2, "mlx.pad": 0},
    ),
    Case(
        "pointwise",
        conv(),
        (IMAGE, normal(1, 1, 4, 3)),
        calls={"mlx.matmul": 1, "mlx.transpose": 0},
    ),
    Case("strided", with_gradients(conv((2, 3))), (IMAGE, normal(3, 2, 4, 5))),
    Case(
        "grouped",
        with_gradients(conv((2, 1), feature_group_count=2, rhs_dilation=(1, 2))),
        (IMAGE, normal(3, 2, 2, 6)),
    ),
    # Each of these reaches a Metal kernel that reads past its input unless the padding is balanced.
    Case(
        "high_padding_depthwise",
        with_gradients(conv((1,), [(3, 0)], ("NWC", "WIO", "NWC"), feature_group_count=16)),
        (normal(2, 6, 16), normal(4, 1, 16)),
    ),
    Case("high_padding_even_kernel", conv(), (IMAGE, normal(2, 4, 4, 3)), calls={"mlx.pad": 0}),
    Case(
        "high_padding_in_three_dimensions",
        conv((1, 1, 1), [(0, 2), (1, 1), (0, 1)], ("NDHWC", "DHWIO", "NDHWC")),
        (normal(2, 3, 2, 2, 16), normal(3, 1, 2, 16, 16)),
    ),
    Case("batch_groups", conv(batch_group_count=2), (IMAGE, normal(3, 2, 4, 6))),
    Case(
        "transposed_and_cropped",
        with_gradients(conv(padding=[(-1, 2), (3, -2)], lhs_dilation=(2, 3))),
        (IMAGE, normal(2, 3, 4, 2)),
    ),
    Case("reversed_window", REVERSED_WINDOW, (normal(1, 5, 2), normal(3, 2, 4))),
    Case(
        "no_spatial_axes", conv((), [], None, feature_group_count=2), (normal(3, 4), normal(6, 2))
    ),
    Case(
        "groups_in_three_dimensions",
        conv((1, 2, 1), layout=None, feature_group_count=2),
        (normal(1, 4, 3, 4, 3), normal(2, 2, 2, 1, 2)),
    ),
    Case(
        "four_dimensions",
        conv((1,) * 4, layout=None),
        (normal(1, 2, 3, 3, 2, 3), normal(2, 2, 2, 2, 1, 2)),
    ),
    Case("empty", conv(), (normal(2, 7, 6, 0), normal(3, 3, 0, 2))),
    Case(
        "integers", conv(), (integers(-(2**31), 2**31, 2, 7, 6, 4), integers(-99, 99, 3, 3, 4, 2))
    ),
    Case("complex", conv(), (IMAGE.view(np.complex64), normal(2, 2, 2, 6).view(np.complex64))),
    Case(
        "wider_result",
        conv(preferred_element_type=np.float32),
        (IMAGE.astype(jnp.bfloat16), normal(3, 3, 4, 2, dtype=jnp.bfloat16)),
    ),
    Case(
        "float64",
        conv(),
        (normal(1, 3, 3, 2, dtype=np.float64), normal(2, 2, 2, 1, dtype=np.float64)),
        calls={"mlx.conv_general": 0},
        x64=True,
    ),
]
