def Mlx_LayerOp : Mlx_Op<"layer", "layer"> {
  let summary = "Calls a layer of an exported `mlx.nn.Module`";
  let description = [{
    `weight` stands for the layer that holds it, whatever that has become when the model runs.
    The result has `features` elements of `dtype` for each index or row of `x`. An `addend` is
    added to a product. With `widens`, a product is summed in float32, a tile of the matrix at a time.
  }];
  let arguments = (ins RealArray:$x, RealArray:$weight, Optional<FloatArray>:$addend,
                       OneOf<["linear", "as_linear", "embedding", "norm"]>:$kind,
                       I64Attr:$features, TypeAttr:$dtype,
                       DefaultValuedAttr<BoolAttr, "false">:$widens);
}

def Mlx_AttendInBlocksOp : Mlx_Op<"attend_in_blocks", "attention_in_blocks"> {
  let summary = "Causal attention in float32, in as many blocks of queries as its length calls for";
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, F64Attr:$scale);
}
