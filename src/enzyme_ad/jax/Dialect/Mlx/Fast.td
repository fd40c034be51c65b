def Mlx_SoftmaxOp : Mlx_Op<"softmax", "along_axis"> {
  let arguments = (ins FloatArray:$a, I64Attr:$axis, DefaultValuedAttr<BoolAttr, "false">:$precise);
  let keywords = ["axis"];
}

def Mlx_LayerNormOp : Mlx_Op<"fast.layer_norm", "norm", [AttrSizedOperandSegments]> {
  let arguments = (ins FloatArray:$x, Optional<FloatArray>:$weight, Optional<FloatArray>:$bias,
                       F64Attr:$eps);
}

def Mlx_RmsNormOp : Mlx_Op<"fast.rms_norm", "norm"> {
  let arguments = (ins FloatArray:$x, Optional<FloatArray>:$weight, F64Attr:$eps);
}

// MLX has kernels for these, which only its own differentiation reaches.
class Mlx_NormVjpOp<string norm> : Mlx_Op<"vjp." # norm, "norm_gradient"> {
  let summary = "Calls `mx.vjp` of `mx.fast." # norm # "` without parameters";
  let arguments = (ins FloatArray:$x, FloatArray:$cotangent, F64Attr:$eps);
}

def Mlx_LayerNormVjpOp : Mlx_NormVjpOp<"layer_norm">;
def Mlx_RmsNormVjpOp : Mlx_NormVjpOp<"rms_norm">;

def Mlx_CrossEntropyOp : Mlx_Op<"fast.cross_entropy", "mlx_cross_entropy"> {
  let arguments = (ins FloatArray:$logits, IntegerArray:$targets);
}

def Mlx_RopeOp : Mlx_Op<"fast.rope", "rope"> {
  let arguments = (ins FloatArray:$a, I64Attr:$dims, BoolAttr:$traditional,
                       OptionalAttr<F64Attr>:$base, F64Attr:$scale, IntegerArray:$offset,
                       Optional<FloatArray>:$freqs);
}

def Mlx_AttentionOp
    : Mlx_Op<"fast.scaled_dot_product_attention", "mlx_attention", [AttrSizedOperandSegments]> {
  let description = [{
    `causal` is passed as `mask="causal"`. `force_fused` is passed on a GPU, since MLX refuses it
    on the CPU. `for_gradient` makes the call inside `mx.vjp`, where its kernel also keeps what
    `mlx.vjp.attention` needs.
  }];
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, Optional<MaskArray>:$mask,
                       Optional<FloatArray>:$sinks, F64Attr:$scale,
                       DefaultValuedAttr<BoolAttr, "false">:$causal,
                       DefaultValuedAttr<I64Attr, "-1">:$window_size,
                       DefaultValuedAttr<BoolAttr, "false">:$force_fused,
                       DefaultValuedAttr<BoolAttr, "false">:$for_gradient);
}

class Mlx_ActivationOp<string function> : Mlx_Op<"nn." # function, "broadcast"> {
  let callee = "nn." # function;
  let arguments = (ins FloatArray:$x);
}

def Mlx_GeluOp : Mlx_ActivationOp<"gelu">;
def Mlx_GeluApproxOp : Mlx_ActivationOp<"gelu_approx">;
def Mlx_SiluOp : Mlx_ActivationOp<"silu">;
