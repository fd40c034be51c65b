// What a forward pass hands to its backward pass.

def : Simplification<"constants_pass_barrier", Canonical, "residuals", ["optimization_barrier"]> {
  let summary = "A value that is known at compile time goes round an optimization barrier";
  let description = [{
    So a checkpointed layer still sees its causal mask and its rope tables. Closed-over arrays
    count as known.
  }];
}

def : Simplification<"recompute_stacked_rows", Canonical, "residuals", ["while"]> {
  let summary = "A scan computes again the rows that an earlier one derived cheaply from other rows";
  let description = [{
    The gradient of a scan reads stacks of every intermediate value. Those that are elementwise
    functions, reductions or attention scores of other stacks are no longer stored, and the fusions
    see whole gradients.
  }];
  let benefit = 5;
}

def : Simplification<"sign_of_exponentials", Canonical, "residuals", ["add"]> {
  let summary = "The gradient of log|s| is g / s, if s is a sum of exponentials";
  let description = [{
    Before jax 0.12, the gradient of `logsumexp` selects by the sign of that sum.
  }];
  let benefit = 2;
  let anyOperandFrom = ["stablehlo.negate"];
}
