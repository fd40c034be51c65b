// MLX has kernels for these, which only `mx.vjp` reaches.

def Mlx_AttentionVjpOp : Mlx_Op<"vjp.attention", "mlx_attention_gradient"> {
  let summary = "Calls `mx.vjp` of `mx.fast.scaled_dot_product_attention`";
  let description = [{
    The kernel reads the forward call's result, so `mx.vjp` makes that call again. `output` is the
    result of an equal call with `for_gradient`, with which `mx.compile` then merges it.
  }];
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$cotangent,
                       Optional<FloatArray>:$output, F64Attr:$scale,
                       DefaultValuedAttr<BoolAttr, "false">:$causal,
                       DefaultValuedAttr<BoolAttr, "false">:$force_fused);
  let results = (outs FloatArray:$dq, FloatArray:$dk, FloatArray:$dv);
}

def Mlx_CrossEntropyVjpOp : Mlx_Op<"vjp.cross_entropy", "cross_entropy_gradient"> {
  let summary = "Calls `mx.vjp` of `mx.fast.cross_entropy`";
  let arguments = (ins FloatArray:$logits, IntegerArray:$targets, FloatArray:$cotangent);
}

def Mlx_ScaledNormVjpOp : Mlx_Op<"vjp.scaled_norm", "scaled_norm_gradient"> {
  let summary = "Calls `mx.vjp` of `mx.fast.layer_norm` or `mx.fast.rms_norm`, with a weight";
  let arguments = (ins FloatArray:$x, FloatArray:$weight, FloatArray:$cotangent, F64Attr:$eps,
                       BoolAttr:$centred);
  let results = (outs FloatArray:$dx, FloatArray:$dweight);
}

def Mlx_SegmentedMmOp : Mlx_Op<"segmented_mm", "segmented_mm"> {
  let description = [{
    One product for each row of `segments`, which holds a start and a stop along the contracted
    axis. MLX's CPU build takes no float16.
  }];
  let arguments = (ins FloatArray:$a, FloatArray:$b, IntegerArray:$segments);
}
