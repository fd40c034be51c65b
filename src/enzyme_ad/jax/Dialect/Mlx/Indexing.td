// MLX checks no index. Whoever builds these ops has made sure that every index is in range; a
// negative one counts from the end, except in `slice` and `slice_update`.

def Mlx_TakeOp : Mlx_Op<"take", "take"> {
  let arguments = (ins AnyArray:$a, IntegerArray:$indices, I64Attr:$axis);
  let keywords = ["axis"];
}

def Mlx_IndexOp : Mlx_Op<"index", "index"> {
  let summary = "Indexes the leading axes with arrays, `a[i, j]`";
  let arguments = (ins AnyArray:$a, Variadic<IntegerArray>:$indices);
}

def Mlx_AtOp : Mlx_Op<"at", "index_update"> {
  let summary = "Combines updates into the leading axes, `a.at[i, j].add(updates)`";
  let description = [{
    `method` names the method to call. Updates with one index accumulate.
  }];
  let arguments = (ins AnyArray:$a, Variadic<IntegerArray>:$indices, AnyArray:$updates,
                       OneOf<["add", "multiply", "maximum", "minimum"]>:$method);
}

def Mlx_SetitemOp : Mlx_Op<"setitem", "index_update"> {
  let summary = "Assigns into the leading axes, `result[i, j] = updates`";
  let description = [{
    Assignment rebinds the handle that it goes through, so `result` starts as `copy.copy(a)`,
    a fresh handle to the same data. Of several updates with one index, any may win.
  }];
  let arguments = (ins AnyArray:$a, Variadic<IntegerArray>:$indices, AnyArray:$updates);
}

def Mlx_PutAlongAxisOp : Mlx_Op<"put_along_axis", "put_along_axis"> {
  let arguments = (ins FloatArray:$a, IntegerArray:$indices, FloatArray:$values, I64Attr:$axis);
  let keywords = ["axis"];
}

def Mlx_SliceOp : Mlx_Op<"slice", "dynamic_slice"> {
  let arguments = (ins AnyArray:$a, IntegerArray:$start_indices, DenseI64ArrayAttr:$axes,
                       DenseI64ArrayAttr:$slice_size);
  let keywords = ["axes", "slice_size"];
}

def Mlx_SliceUpdateOp : Mlx_Op<"slice_update", "slice_update"> {
  let arguments = (ins AnyArray:$a, AnyArray:$update, IntegerArray:$start_indices,
                       DenseI64ArrayAttr:$axes);
  let keywords = ["axes"];
}
