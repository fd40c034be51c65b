defvar AddressingArguments = (ins
    DenseI64ArrayAttr:$axes, DenseI64ArrayAttr:$windows,
    OptionalAttr<DenseI64ArrayAttr>:$batch_axes, OptionalAttr<DenseI64ArrayAttr>:$batch_dims,
    OptionalAttr<DenseI64ArrayAttr>:$wrapped_axes);

def Mps_GatherOp : Mps_Op<"gather", "gather", [AttrSizedOperandSegments]> {
  let summary = "x[indices], with JAX's treatment of indices that are out of range";
  let description = [{
    The indices have one rank, and broadcast to a grid of positions. At each position, index `k`
    starts a window of `windows[k]` elements along `axes[k]`. Axis `batch_axes[k]` of `x` runs
    along axis `batch_dims[k]` of the grid, and every other axis is taken whole. The result has
    the axes of the grid and then those of `x`, less the batch axes and the windows of 1.

    Along `wrapped_axes`, a negative index counts from the end. A window that then leaves `x` is
    replaced with the scalar `fill` if there is one, and otherwise moved back inside.
  }];
  let arguments = !con((ins AnyArray:$x, Variadic<IntegerArray>:$indices, Optional<AnyArray>:$fill),
                       AddressingArguments);
  let results = (outs AnyArray:$result);
}

def Mps_ScatterOp : Mps_Op<"scatter", "scatter"> {
  let summary = "x.at[indices].set(updates), or add, multiply, maximum or minimum";
  let description = [{
    Addresses `x` as `mps.gather` does, and `updates` has the shape of that op's result. A
    window that leaves `x` is dropped whole, or with `clip` moved back inside. Where windows
    overlap, `set` keeps any one update and the other methods combine them all.
  }];
  let arguments = !con((ins AnyArray:$x, Variadic<IntegerArray>:$indices, AnyArray:$updates,
                            OneOf<["set", "add", "multiply", "maximum", "minimum"]>:$method),
                       AddressingArguments, (ins DefaultValuedAttr<BoolAttr, "false">:$clip));
  let results = (outs AnyArray:$result);
}

def Mps_SizeOp : Mps_Op<"size", "size_value"> {
  let summary = "A symbolic size, as a scalar";
  let arguments = (ins I64Attr:$value, TypeAttr:$dtype);
}
