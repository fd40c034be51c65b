def Mps_DequantizeOp : Mps_Op<"dequantize", "dequantize"> {
  let summary = "The floats that weights in MLX's packed layout stand for";
  let description = [{
    The last axis of `w` holds codes of `bits` bits in ui32 words, low bits first. Each entry of
    `scales` and `biases` serves `group_size` consecutive codes. In the mode `affine` a weight is
    code * scale + bias. In the others, codes and scales are the bits of narrow floats, and there
    are no biases.
  }];
  let arguments = (ins IntegerArray:$w, RealArray:$scales, Optional<FloatArray>:$biases,
                       I64Attr:$group_size, I64Attr:$bits, PackingMode:$mode, TypeAttr:$dtype);
  let results = (outs FloatArray:$result);
}
