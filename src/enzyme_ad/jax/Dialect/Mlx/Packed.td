// `mps.dequantize` describes the layout. Activations may be wider than affine scales.

def Mlx_DequantizeOp : Mlx_Op<"dequantize", "dequantize"> {
  let arguments = (ins IntegerArray:$w, RealArray:$scales, Optional<FloatArray>:$biases,
                       I64Attr:$group_size, I64Attr:$bits, PackingMode:$mode, TypeAttr:$dtype);
  let keywords = ["group_size", "bits"];
}

def Mlx_QuantizedMatmulOp : Mlx_Op<"quantized_matmul", "mlx_quantized_matmul"> {
  let arguments = (ins FloatArray:$x, IntegerArray:$w, RealArray:$scales,
                       Optional<FloatArray>:$biases, I64Attr:$group_size, I64Attr:$bits,
                       PackingMode:$mode, DefaultValuedAttr<BoolAttr, "true">:$transpose);
  let keywords = ["group_size", "bits"];
}

def Mlx_GatherQmmOp : Mlx_Op<"gather_qmm", "gather_qmm"> {
  let arguments = (ins FloatArray:$x, IntegerArray:$w, RealArray:$scales,
                       Optional<FloatArray>:$biases, IntegerArray:$rhs_indices,
                       I64Attr:$group_size, I64Attr:$bits, PackingMode:$mode,
                       DefaultValuedAttr<BoolAttr, "true">:$transpose,
                       DefaultValuedAttr<BoolAttr, "false">:$sorted_indices);
  let keywords = ["rhs_indices"];
}
