def Mlx_ArrayOp : Mlx_Op<"array", "dense_value"> {
  let summary = "A constant";
  let arguments = (ins ElementsAttr:$value);
}

def Mlx_SizeOp : Mlx_Op<"size", "size_value"> {
  let summary = "A symbolic size, as a scalar";
  let arguments = (ins I64Attr:$value, TypeAttr:$dtype);
}

def Mlx_ArangeOp : Mlx_Op<"arange", "arange"> {
  let arguments = (ins I64Attr:$stop, TypeAttr:$dtype);
  let keywords = ["dtype"];
}
