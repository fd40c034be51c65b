def Mlx_LayerOp : Mlx_Op<"layer", "layer"> {
  let summary = "Calls a layer of an exported `mlx.nn.Module`";
  let description = [{
    `weight` stands for the layer that holds it, whatever that has become when the model runs.
    The result has `features` elements of `dtype` for each index or row of `x`. An `addend` is
    added to a product.
  }];
  let arguments = (ins RealArray:$x, RealArray:$weight, Optional<FloatArray>:$addend,
                       OneOf<["linear", "as_linear", "embedding", "norm"]>:$kind,
                       I64Attr:$features, TypeAttr:$dtype);
}
