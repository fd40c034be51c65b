def Mlx_ConvGeneralOp : Mlx_Op<"conv_general", "conv_general"> {
  let description = [{
    The input is `[N, *spatial, C]` and the weight `[O, *kernel, C / groups]`, with one to three
    spatial axes. `padding` lists the low sides and then the high sides. `flip` reverses the
    weight's spatial axes.
  }];
  let arguments = (ins FloatArray:$input, FloatArray:$weight, DenseI64ArrayAttr:$stride,
                       IntListsAttr:$padding,
                       DenseI64ArrayAttr:$kernel_dilation,
                       DenseI64ArrayAttr:$input_dilation,
                       DefaultValuedAttr<I64Attr, "1">:$groups,
                       DefaultValuedAttr<BoolAttr, "false">:$flip);
  let keywords = ["stride", "padding", "kernel_dilation", "input_dilation"];
}
