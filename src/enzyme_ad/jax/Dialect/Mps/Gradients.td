// A `cotangent` is the gradient of the forward op's result. 16-bit inputs are differentiated in
// float32.

def Mps_AttentionGradientOp
    : Mps_Op<"attention_gradient", "attention_gradient", [AttrSizedOperandSegments]> {
  let summary = "The gradients of mps.fused_attention at q, k and v";
  let description = [{
    With the weights P that `mps.fused_attention` has for the same operands and attributes, and
    dP = cotangent v^T, the gradient of the scores is dS = P * (dP - sum(P * dP)). It is zeroed
    wherever `keep` is false, as a select on the scores does and an added mask does not. That
    matters only to a query with every key masked.

    The results are scale * dS k, scale * dS^T q and P^T cotangent.
  }];
  let arguments = (ins
    FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$cotangent, Optional<MaskArray>:$mask,
    Optional<MaskArray>:$keep, F64Attr:$scale,
    DefaultValuedAttr<BoolAttr, "false">:$causal,
    DefaultValuedAttr<I64Attr, "0">:$window,
    DefaultValuedStrAttr<OneOf<["mean", "nan", "unspecified"]>, "mean">:$masked_rows);
  let results = (outs FloatArray:$dq, FloatArray:$dk, FloatArray:$dv);
}

def Mps_SoftmaxGradientOp : Mps_Op<"softmax_gradient", "softmax_gradient"> {
  let summary = "y * (cotangent - sum(y * cotangent)) along one axis, for a softmax's result y";
  let description = [{
    The result sums to zero but for rounding. If `refined`, y times that sum is taken off it, which
    restores the digits that cancel where y is nearly 1.
  }];
  let arguments = (ins FloatArray:$y, FloatArray:$cotangent, I64Attr:$axis,
                       DefaultValuedAttr<BoolAttr, "false">:$refined);
  let results = (outs FloatArray:$result);
}

def Mps_CrossEntropyGradientOp : Mps_Op<"cross_entropy_gradient", "cross_entropy_gradient"> {
  let summary = "cotangent * (softmax(logits) - one_hot(label)) along the last axis";
  let description = [{
    `cotangent` is float32, with one entry for each row. A label out of range marks no class.
  }];
  let arguments = (ins FloatArray:$logits, IntegerArray:$labels, FloatArray:$cotangent);
  let results = (outs FloatArray:$result);
}

def Mps_ScaledNormGradientOp : Mps_Op<"scaled_norm_gradient", "scaled_norm_gradient"> {
  let summary = "The gradients at x and scale of mps.layer_norm if `centred`, else of mps.rms_norm";
  let arguments = (ins FloatArray:$x, FloatArray:$scale, FloatArray:$cotangent, F64Attr:$eps,
                       BoolAttr:$centred);
  let results = (outs FloatArray:$dx, FloatArray:$dscale);
}

def Mps_SiluGradientOp : Mps_Op<"silu_gradient", "same_types"> {
  let summary = "cotangent times the derivative of mps.silu at x";
  let arguments = (ins FloatArray:$x, FloatArray:$cotangent);
  let results = (outs FloatArray:$result);
}

def Mps_GeluGradientOp : Mps_Op<"gelu_gradient", "same_types"> {
  let summary = "cotangent times the derivative of mps.gelu at x";
  let arguments = (ins FloatArray:$x, FloatArray:$cotangent,
                       DefaultValuedAttr<BoolAttr, "false">:$approximate);
  let results = (outs FloatArray:$result);
}

def Mps_RaggedMatmulGradientOp : Mps_Op<"ragged_matmul_gradient", "ragged_matmul_gradient"> {
  let summary = "The gradient of mps.ragged_matmul at b: a^T cotangent over each group's rows";
  let description = [{
    Rows past the last group are left out. No size may be negative.
  }];
  let arguments = (ins FloatArray:$a, FloatArray:$cotangent, IntegerArray:$sizes);
  let results = (outs FloatArray:$result);
}

def Mps_GatherMatmulGradientOp : Mps_Op<"gather_matmul_gradient", "gather_matmul_gradient"> {
  let summary = "For each of `count` matrices, a^T cotangent over the rows whose index picks it";
  let description = [{
    A row whose index is out of range is left out.
  }];
  let arguments = (ins FloatArray:$a, FloatArray:$cotangent, IntegerArray:$indices, I64Attr:$count);
  let results = (outs FloatArray:$result);
}
