include "Passes/Tuning/Base.td"

def PickBeforeUnpacking : Tunes<"pick_before_unpacking", Tune, "packed", ["dequantize"]> {
  let benefit = 85;
  let summary = "Unpack only the rows or the matrices that are picked from packed weights";
  let description = [{
    They may be picked by indices, as in an embedding, by a slice, or by the steps of a scan.
  }];
}

def MultiplyPacked : Tunes<"multiply_packed", Tune, "packed", ["matmul", "addmm", "gather_mm"]> {
  let benefit = 9;
  let summary = "Multiply by packed weights without unpacking them";
}

def SortRoutedRows : Tunes<"sort_routed_rows", TuneGpu, "routing", ["gather_mm"]> {
  let benefit = 10;
  let summary = "Sort many rows by their expert, once for all the products of a block";
  let description = [{
    From 64 rows on, and 4 for each expert. With a symbolic number of rows, the code has both forms.
  }];
}
