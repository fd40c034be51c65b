def Mlx_MatmulOp : Mlx_Op<"matmul", "matmul"> {
  let arguments = (ins InexactArray:$a, InexactArray:$b);
  let operator = "@";
}

def Mlx_GatherMmOp : Mlx_Op<"gather_mm", "gather_mm"> {
  let description = [{
    Multiplies each matrix of `a` by the matrix of `b` that its index picks. MLX's CPU build
    takes only float32.
  }];
  let arguments = (ins FloatArray:$a, FloatArray:$b, IntegerArray:$rhs_indices,
                       DefaultValuedAttr<BoolAttr, "false">:$sorted_indices);
  let keywords = ["rhs_indices"];
}

def Mlx_AddmmOp : Mlx_Op<"addmm", "addmm"> {
  let arguments = (ins FloatArray:$c, FloatArray:$a, FloatArray:$b,
                       DefaultValuedAttr<F64Attr, "1.0">:$alpha,
                       DefaultValuedAttr<F64Attr, "1.0">:$beta);
}
