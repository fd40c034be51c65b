def FusePackedWeights
    : PythonPattern<"packed_weights", Fusion, "stablehlo.fusion.packed:packed_weights",
                    ["stablehlo.dot_general", "mps.gather", "mps.gather_matmul",
                     "mps.ragged_matmul"]> {
  let anchor = [Dequantised,
                Stretch<["dot_general", "mps.gather", "mps.gather_matmul", "mps.ragged_matmul"]>];
  let benefit = 3;
  let summary = "Weights that a program dequantises for a product or a lookup, in MLX's layout";
  let description = [{
    Matches codes that are shifted out of packed words, microscaled floats (mxfp4, mxfp8, nvfp4),
    and integer codes of experts and of embedding tables. Words in MLX's order are used as they
    are. MLX reads the NaN of an 8-bit float as a finite number.
  }];
}
