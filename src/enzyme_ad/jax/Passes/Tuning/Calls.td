include "Passes/Tuning/Base.td"

def ComputeOnlyWhatIsSliced : Tunes<"compute_only_what_is_sliced", Tune, "slices", []> {
  let benefit = 80;
  let summary = "Of a result that is only sliced, compute just that slice";
  let description = [{
    The slice moves up through elementwise ops, products, norms, attention's queries, reshapes and
    transposes. So a prompt's last layer runs for its last token alone.
  }];
}

def GroupLightSteps : Tunes<"group_light_steps", Tune, "scans", ["for"]> {
  let benefit = 70;
  let summary = "Run up to 32 steps of a long, light loop in each compiled call";
}

def BatchRowProducts : Tunes<"batch_row_products", Tune, "scans", ["for"]> {
  let benefit = 60;
  let summary = "Multiply all the rows of a scan by a fixed matrix at once";
  let description = [{
    Holds up to 32 MiB of products. In a loop of loops they are those of one group of steps.
  }];
}

def TransposeWithUnitAxes : Tunes<"transpose_with_unit_axes", Tune, "views", ["reshape"]> {
  let benefit = 50;
  let summary = "Fold away a reshape beside a transpose that only adds or drops unit axes";
}

def CopyTransposeOnce : Tunes<"copy_transpose_once", Tune, "views", ["reshape"]> {
  let benefit = 1;
  let summary = "Two reshapes of a transpose that differ only in unit axes share one copy";
}

defvar AttentionCall = ["fast.scaled_dot_product_attention"];

def AttendByGroups : Tunes<"attend_by_groups", TuneCpu, "attention", AttentionCall> {
  let benefit = 40;
  let summary = "Make one token's query heads that share a key head the rows of one head";
}

def AttendInBlocks : Tunes<"attend_in_blocks", TuneCpu, "attention", AttentionCall> {
  let benefit = 30;
  let summary = "Run causal attention in blocks of queries, each without the keys after it";
}

def KeepSmallResultsSmall
    : Tunes<"keep_small_results_small", TuneCpu, "barriers",
            ["cos", "erf", "exp", "log", "power", "rsqrt", "sigmoid", "sin", "sqrt", "tanh"]> {
  let benefit = 20;
  let summary = "Keep a costly function of a small array out of a large kernel that would repeat it";
}

def MultiplyByTiles : Tunes<"multiply_by_tiles", TuneCpu, "vectors", ["matmul"]> {
  let benefit = 10;
  let summary = "Multiply a vector by a large matrix tile by tile";
}
