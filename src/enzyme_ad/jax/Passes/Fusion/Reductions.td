def FuseCumulative : PythonPattern<"cumulative", Fusion, "stablehlo.fusion.reductions:cumulative",
                                   ["stablehlo.reduce_window"]> {
  let summary = "A reduce_window whose windows are all the prefixes, or suffixes, of an axis";
  let description = [{
    The body is a sum, product, maximum, minimum or logaddexp, and starts from its identity.
  }];
  let benefit = 2;
}

def FusePool : PythonPattern<"pool", Fusion, "stablehlo.fusion.reductions:pool",
                             ["stablehlo.reduce_window"]> {
  let summary = "A reduce_window that takes a maximum, minimum or sum from its identity";
}

def FuseMeanPool : PythonPattern<"mean_pool", Fusion, "stablehlo.fusion.reductions:mean_pool",
                                 ["stablehlo.divide", "stablehlo.multiply"]> {
  let summary = "A sum pool divided by the size of its window";
  let anyOperandFrom = ["mps.pool"];
}

def FuseArgExtreme : PythonPattern<"argmax", Fusion, "stablehlo.fusion.reductions:arg_extreme",
                                   ["stablehlo.reduce"]> {
  let summary = "A reduce of values and their indices that is an argmax or an argmin";
  let description = [{
    The body may be any mix of comparisons and selects that keeps the first NaN, or else the
    first extreme.
  }];
}

def FuseTopK : PythonPattern<"top_k", Fusion, "stablehlo.fusion.sorting:top_k", ["chlo.top_k"]> {
  let summary = "chlo.top_k";
}

def FuseSortedEnd : PythonPattern<"sorted_end", Fusion, "stablehlo.fusion.sorting:sorted_end",
                                  ["stablehlo.slice"]> {
  let summary = "The first or last few of a sort or argsort, of which nothing else is used";
}
