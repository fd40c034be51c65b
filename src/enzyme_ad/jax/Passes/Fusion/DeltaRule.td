// These read whole loops, and so are applied before the other fusions change what is in them.

def FuseGatedDeltaRule : Fuses<"gated_delta_rule", "delta_rule", ["while"]> {
  let summary = "A scan of the gated delta rule, token by token or in chunks";
  let description = [{
    Matches any arrangement of the formula, with or without either gate, and with one decay for each
    head or for each key. Chunks must be solved by `solve_triangular`.

    Declines a state that is not float32 throughout, or that is also needed between the steps.
  }];
}

def FuseGatedDeltaGradient : Fuses<"gated_delta_gradient", "delta_rule", ["while"]> {
  let benefit = 2;
  let summary = "The backward scan of the gated delta rule. The forward one can then fuse";
}
