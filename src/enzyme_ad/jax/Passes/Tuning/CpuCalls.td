// Calls that are right on the CPU, but have a faster spelling there.

include "Passes/Tuning/Base.td"

let benefit = 90 in {
  def TakeFewExperts : Tunes<"take_few_experts", TuneCpu, "products", ["astype"]> {
    let summary = "Take the few 16-bit matrices that rows choose, rather than widen them all";
  }

  def PartitionForTopK : Tunes<"partition_for_top_k", TuneCpu, "selection", ["getitem"]> {
    let summary = "Partition a long axis of which only the first or last few places are wanted";
  }
}

let benefit = 45 in {
  def MultiplyGroupsByTiles
      : Tunes<"multiply_groups_by_tiles", TuneCpu, "products", ["gather_mm"]> {
    let summary = "Multiply the sorted rows that share a matrix in tiles";
  }

  def RationalGelu : Tunes<"rational_gelu", TuneCpu, "gelu", ["nn.gelu"]> {
    let summary = "Compute a large array's exact GELU as a ratio of polynomials";
  }
}
