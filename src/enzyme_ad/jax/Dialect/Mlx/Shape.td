let isView = true in {
  def Mlx_BroadcastToOp : Mlx_Op<"broadcast_to", "broadcast_to"> {
    let arguments = (ins AnyArray:$a, DenseI64ArrayAttr:$shape);
  }

  def Mlx_ReshapeOp : Mlx_Op<"reshape", "reshape"> {
    let arguments = (ins AnyArray:$a, DenseI64ArrayAttr:$shape);
    let isMethod = true;
  }

  def Mlx_TransposeOp : Mlx_Op<"transpose", "transpose"> {
    let arguments = (ins AnyArray:$a, DenseI64ArrayAttr:$axes);
    let isMethod = true;
  }

  def Mlx_AsStridedOp : Mlx_Op<"as_strided", "as_strided"> {
    let description = [{
      Strides and the offset count elements of `a` in row-major order, whatever its own layout.
    }];
    let arguments = (ins AnyArray:$a, DenseI64ArrayAttr:$shape, DenseI64ArrayAttr:$strides,
                         DefaultValuedAttr<I64Attr, "0">:$offset);
  }

  def Mlx_GetitemOp : Mlx_Op<"getitem", "getitem"> {
    let summary = "A static slice, `a[start:stop:step, ...]`";
    let description = [{
      Each axis takes the indices of Python's `range(start, stop, step)`, so a reversed axis
      stops at -1.
    }];
    let arguments = (ins AnyArray:$a, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$stops,
                         DenseI64ArrayAttr:$steps);
  }
}

def Mlx_ConcatenateOp : Mlx_Op<"concatenate", "concatenate"> {
  let arguments = (ins Variadic<AnyArray>:$arrays, DefaultValuedAttr<I64Attr, "0">:$axis);
}

def Mlx_PadOp : Mlx_Op<"pad", "pad"> {
  let arguments = (ins AnyArray:$a, IntListsAttr:$pad_width, AnyArray:$constant_values);
  let keywords = ["constant_values"];
}

def Mlx_ContiguousOp : Mlx_Op<"contiguous", "broadcast"> {
  let arguments = (ins AnyArray:$a);
}

def Mlx_DependsOp : Mlx_Op<"depends", "depends"> {
  let description = [{
    Gives `input`, but not before the `dependencies` are computed. MLX is free to order all else.
  }];
  let arguments = (ins AnyArray:$input, Variadic<AnyArray>:$dependencies);
  let isView = true;
}
