def GatherFusion : PythonPattern<"gather", Fusion, "stablehlo.fusion.indexing:gather", ["stablehlo.gather"]> {
  let summary = "A gather, with the wrapping and clamping of its indices, is mps.gather";
}

def GatherFillFusion : PythonPattern<"gather_fill", Fusion, "stablehlo.fusion.indexing:gather_fill",
                                     ["stablehlo.select"]> {
  let summary = "select(indices in range, gather, fill) is mps.gather with a fill";
  let description = [{
    The mask has to test each index against exactly the bounds of its axis.
  }];
}

def ScatterFusion : PythonPattern<"scatter", Fusion, "stablehlo.fusion.indexing:scatter",
                                  ["stablehlo.scatter"]> {
  let summary = "A scatter, with the wrapping and clamping of its indices, is mps.scatter";
  let description = [{
    The update has to set, add, subtract, multiply, or take the maximum or minimum.
  }];
}
