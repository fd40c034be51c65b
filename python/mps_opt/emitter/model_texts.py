"""The source that exports have in common."""

SUBMODULE = """\
class {name}(nn.Module):
    def __init__(self):
        super().__init__()"""

DENSE = '''
class {name}(nn.Linear):
    """`nn.Linear`, with its matrix named and laid out as in JAX."""

    weight = property(lambda self: self.kernel.T)

    def __init__(self, input_dims, output_dims, bias=True):
        super().__init__(input_dims, output_dims, bias)
        self.kernel = self.pop("weight").T

    def __call__(self, x):
        if "bias" in self:
            return mx.addmm(self.bias, x, self.kernel)
        return x @ self.kernel
'''

DENSE_GENERAL = '''
class {name}(nn.Linear):
    """`nn.Linear`, for weights with several axes of inputs or of outputs."""

    def __init__(self, output_dims, shape, bias_shape=None, outputs_first=False):
        nn.Module.__init__(self)
        self.output_dims, self.outputs_first = output_dims, outputs_first
        self.kernel = mx.zeros(shape)
        if bias_shape is not None:
            self.bias = mx.zeros(bias_shape)

    @property
    def weight(self):
        if self.outputs_first:
            return self.kernel.reshape(self.output_dims, -1)
        return self.kernel.reshape(-1, self.output_dims).T

    def __call__(self, x):
        if "bias" in self:
            return mx.addmm(self.bias.flatten(), x, self.weight.T)
        return x @ self.weight.T

    def to_quantized(self, *args, **kwargs):
        layer = super().to_quantized(*args, **kwargs)
        if "bias" in layer:
            layer.bias = layer.bias.flatten()
        return layer
'''

EMBED = '''
class {name}(nn.Embedding):
    """`nn.Embedding`, with its table named as in JAX."""

    weight = property(lambda self: self.{key})

    def __init__(self, num_embeddings, dims):
        super().__init__(num_embeddings, dims)
        self.{key} = self.pop("weight")
'''

_NORM = '''
class {{name}}(nn.{base}):
    """`nn.{base}`, with its weights named as in JAX."""

    weight = property(lambda self: self.{{key}})

    def __init__(self, dims, eps):
        super().__init__(dims, eps{arguments})
        self.{{key}} = self.pop("weight"){bias}

    def __call__(self, x):
        return mx.fast.{function}(x, self.{{key}}, {operands}self.eps)
'''


def norm(base: str, bias: str | None) -> str:
    if base == "RMSNorm":
        return _NORM.format(base=base, arguments="", bias="", function="rms_norm", operands="")
    return _NORM.format(
        base=base,
        arguments=", bias=False" * (bias is None),
        bias=f'\n        self.{bias} = self.pop("bias")' * (bias not in (None, "bias")),
        function="layer_norm",
        operands=f"self.{bias}, " if bias else "None, ",
    )


COMPILED = '''
def _compiled(function):
    """`mx.compile` with the model's arrays as inputs, unless it has foreign layers."""
    caller = threading.local()

    @mx.compile
    def traced(_, state, *args):
        return function(copy.deepcopy(caller.model()).update(state), *args)

    def call(model, *args):
        nodes = [model]
        for node in nodes:
            if isinstance(node, (dict, list)):
                nodes += node.values() if isinstance(node, dict) else node
        kinds = tuple(map(type, nodes))
        if not _STATELESS.issuperset(kinds):
            return function(model, *args)
        caller.model = weakref.ref(model)
        return traced(hash(kinds), model, *args)

    return call
'''

# MLX allocates for some 50 calls ahead of the one that runs, which sets the size of a tile. Written
# into one result, tiles are computed in turn, but unpacking takes so many calls that it must wait.
# `mx.vmap` has no rule for `mx.depends`, nor has it one for `mx.quantized_matmul`.
# A dense tile is left for the product to cast, which reads it in the order that it is stored in.
DOT = '''
def _dot(layer, x):
    """`layer(x)`, summed in float32. OpenBLAS gets the matrix a tile at a time."""
    call, wide = getattr(layer, "as_linear", layer), x.astype(mx.float32)
    if type(layer) not in _STATELESS:
        return call(wide).astype(x.dtype)
    scales, inputs = [layer[k] for k in ("scales", "biases") if k in layer], x.shape[-1]
    has_blas = hasattr(ctypes.CDLL(None), "openblas_get_config")
    by_blas = has_blas and x.size >= (8 if scales else 4) * inputs
    if not scales and not (by_blas and x.itemsize == layer.weight.itemsize == 2):
        return call(x)

    def times(wide, *parts):
        how = {k: getattr(layer, k) for k in ("group_size", "bits", "mode") if scales}
        codes = [mx.stop_gradient(p) for p in parts if p.dtype in (mx.uint32, mx.uint8)]
        packed = codes + [p.astype(mx.float32) for p in parts[len(codes) :]]
        if by_blas:
            return wide @ (mx.dequantize(*packed, **how) if scales else parts[0]).T
        return mx.quantized_matmul(wide, *packed, **how)

    times = mx.checkpoint(times) if by_blas else times  # Gradients keep no wide tile.
    y, tile = mx.zeros((*x.shape[:-1], len(layer.weight)), x.dtype), wide
    step = max(2 ** (17 if by_blas else 20) // inputs, inputs // 16)
    for rows in (slice(at, at + step) for at in range(0, y.shape[-1], step)):
        w = mx.depends(layer.weight[rows], [mx.stop_gradient(tile)] if scales else [])
        tile = times(wide, w, *(s[rows] for s in scales))
        y[..., rows] = tile + layer.bias.flatten()[rows] if "bias" in layer else tile
    return y
'''

ATTEND = '''
def _attend(q, k, v, scale):
    """Causal attention in float32, for 64 queries at a time."""
    y = mx.zeros((*q.shape[:3], v.shape[3]), q.dtype)
    q, k, v = (x.astype(mx.float32) for x in (q, k, v))
    for end in range(64, q.shape[2] + 64, 64):
        seen = q[:, :, end - 64 : end], k[:, :, :end], v[:, :, :end]
        block = mx.fast.scaled_dot_product_attention(*seen, scale=scale, mask="causal")
        y[:, :, end - 64 : end] = block
    return y
'''

ONCE = '''
def _once(prepare, model, sources):
    """`prepare(model)`, which is kept for as long as `sources` hold the same data."""
    try:
        mx.eval(sources)
        addresses = [ctypes.addressof(ctypes.c_char.from_buffer(x)) for x in sources]
    except (TypeError, ValueError):  # They are being traced, or are not in order.
        return prepare(model)
    kept, key = vars(model).setdefault("_kept", {}), [*map(id, sources), *addresses]
    if prepare not in kept or kept[prepare][0] != key:
        mx.eval(prepared := prepare(model))
        # Held, the arrays and their data keep their addresses to themselves.
        kept[prepare] = key, prepared, sources, copy.deepcopy(sources)
    return kept[prepare][1]
'''

SHARED_MODEL = '''
def _shared_model():
    """A model of the arrays that are in `weights` now."""
    with _lock:
        if _shared.get("key") != (key := [*weights, *map(id, weights.values())]):
            _shared.update(key=key, model=Model(weights), held=dict(weights))
        return _shared["model"]
'''

SET_DTYPE = '''\
    def set_dtype(self, dtype, *args, **kwargs):
        """Float arguments may then have this type too."""
        super().set_dtype(dtype, *args, **kwargs)
        name = str(dtype).removeprefix("mlx.core.")
        vars(self)["_also"] = dict.fromkeys({floats}, name)'''
