"""Makes MLX's CPU build round as its Metal kernels do."""

import contextlib
from unittest import mock


@contextlib.contextmanager
def as_on_metal(mx):
    def widened(function):
        """Metal's kernels compute in float32, where the CPU build rounds after each step."""

        def call(*arguments, **keywords):
            if function is attention and arguments[0].shape[-1] < 64:
                return function(*arguments, **keywords)  # Metal has no kernel for it either.

            def wide(x):
                is_narrow = isinstance(x, mx.array) and x.dtype in (mx.bfloat16, mx.float16)
                return x.astype(mx.float32) if is_narrow else x

            y = function(*map(wide, arguments), **{name: wide(x) for name, x in keywords.items()})
            return y if function is loss else y.astype(arguments[0].dtype)

        return call

    def precise(function):
        """Metal has `precise::exp`, and an `erf` within one unit in the last place.

        The CPU's float32 `exp` gives up at 88, and its `erf` is off by several such units.
        """
        return lambda x: function(x.astype(mx.float64)).astype(x.dtype)

    attention, loss = mx.fast.scaled_dot_product_attention, mx.fast.cross_entropy
    changes = [
        (mx, ["addmm", "quantized_matmul"], widened),
        (mx.fast, ["cross_entropy", "layer_norm", "rms_norm", "rope", attention.__name__], widened),
        (mx, ["erf", "exp"], precise),
    ]
    with contextlib.ExitStack() as stack:
        for owner, names, change in changes:
            for name in names:
                stack.enter_context(mock.patch.object(owner, name, change(getattr(owner, name))))
        yield
