include "Passes/Tuning/Base.td"

def ShareAttentionWithGradient
    : Tunes<"share_attention_with_gradient", TuneGpu, "gradients", ["vjp.attention"]> {
  let benefit = 6;
  let summary = "The forward call keeps what its gradient's kernel needs, and is not made twice";
}

def SortRoutedRows : Tunes<"sort_routed_rows", TuneGpu, "routing", ["gather_mm", "gather_qmm"]> {
  let benefit = 5;
  let summary = "Sort 64 or more rows by their matrix, so that each matrix is read once";
}
