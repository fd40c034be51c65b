// These patterns read the axis view, in which layouts and float converts have disappeared. A
// narrowing convert is a root too, so that the fused op can give the narrow type itself.

class Fuses<string patternName, string module, list<string> rootOps>
    : PythonPattern<patternName, Fusion, "stablehlo.fusion." # module # ":" # patternName,
                    !foreach(root, rootOps, "stablehlo." # root)>;

defvar Products = ["multiply", "divide", "convert"];
defvar Sums = ["add", "subtract", "convert"];

def FuseAttention : Fuses<"fused_attention", "attention", Products # ["dot_general", "reduce"]> {
  let anchor = [SoftmaxWeights, ScaledSum];
  let benefit = 4;
  let summary = "softmax(scale * q k^T + mask) v, in any layout";
  let description = [{
    Matches the scale anywhere, normalising before or after the second dot, masks by select
    (with a fill of -5000 or less) or by addition, biases, sinks, shared key and value heads, and
    probabilities that are zeroed by the mask or scaled along one side. A constant mask that is
    causal or a window becomes a flag, and trailing keys that it always hides are dropped.

    Logits that are joined to the scores before the softmax, such as those of sink embeddings,
    become a bias on keys of zeros.

    Declines soft caps, dropout, a fill that is not a constant, and scores or probabilities that
    are used elsewhere.
  }];
}

def FuseAttentionInPieces
    : Fuses<"attention_in_pieces", "attention_in_pieces", ["add", "divide", "convert"]> {
  let anchor = [Stretch<["exponential"], ArithmeticOps # ReducingOps, 10>];
  let benefit = 5;
  let summary = "one softmax over the scores of several buffers of keys";
  let description = [{
    Matches buffers that share a maximum and a sum, as a ring buffer and the newest key do, and an
    unrolled online softmax, which may skip the buffers whose keys are all masked. The keys, the
    values and the masks are joined for the kernel.

    Declines biases, and buffers so large that joining them would cost more than the kernel saves.
  }];
}

def FuseSoftmax : Fuses<"softmax", "softmax", Products # ["exponential"]> {
  let anchor = [SoftmaxWeights];
  let benefit = 2;
  let summary = "exp(x - max(x)) / sum(exp(x - max(x))), or exp of a log softmax";
  let description = [{
    Declines a softmax that is not shifted by its own maximum, because that one overflows.
  }];
}

def FuseLogSoftmax : Fuses<"log_softmax", "softmax", Sums> {
  let anchor = [ShiftedLog];
  let summary = "(x - max(x)) - log(sum(exp(x - max(x))))";
}

def FuseLogsumexp : Fuses<"logsumexp", "softmax", ["add", "convert"]> {
  let anchor = [ShiftedLog];
  let summary = "log(sum(exp(x - max(x)))) + max(x)";
}

def FuseLayerNorm : Fuses<"layer_norm", "norms", Products # ["add", "subtract"]> {
  let anchor = [Statistic, RootOfIt];
  let benefit = 3;
  let summary = "(x - mean(x)) / sqrt(var(x) + eps) * scale + bias";
  let description = [{
    Matches one- and two-pass variances, biased or not, over any axes, and the form in which the
    scale is multiplied out. Factors that vary along other axes are applied afterwards.

    Declines eps outside the root, batch norms, and norms whose statistics an unfused
    gradient uses.
  }];
}

def FuseRmsNorm : Fuses<"rms_norm", "norms", Products # ["dot_general"]> {
  let anchor = [Statistic, RootOfIt];
  let benefit = 3;
  let summary = "x / sqrt(mean(x * x) + eps) * scale, L2 normalisation included";
}

def FuseNormGradient : Fuses<"norm_gradient", "norm_gradients", Sums> {
  let anchor = [Statistic, RootOfIt];
  let benefit = 4;
  let summary = "The gradient of a layer norm or an RMS norm with respect to its input";
  let description = [{
    Matches any sum that multiplies out to the formula, whatever else is added to it.
    Declines norms over outer axes, such as batch norms and an image's group norm with channels
    last, and a positive eps below 1e-25.
  }];
  let everyOperandFrom = !foreach(op, Products # ["add", "broadcast_in_dim", "negate", "reshape",
                                                  "subtract", "transpose"], "stablehlo." # op);
}

def FuseRope : Fuses<"rope", "rope", Sums # ["concatenate", "scatter"]> {
  let anchor = [Stretch<["concatenate", "reverse", "scatter", "slice"], FactorOps # SumOps, 7>];
  let benefit = 3;
  let summary = "A rotation of pairs of features by position times frequency";
  let description = [{
    Matches halves or neighbours as pairs, joined before or after the products, set into place,
    or multiplied as complex numbers or by the columns of a matrix.
    The angles may be computed in float32 from any integer positions, or read
    from constant tables, which are checked entry by entry.

    Declines tables that are arguments or are more exact than float32 angles, angles that were
    rounded to 16 bits, and 16-bit frequencies for a float32 result.
  }];
}

def FusePartialRope : Fuses<"partial_rope", "rope", ["concatenate"]> {
  let summary = "Rope of the first features, joined with the others, is one rope";
}

def FuseQuantizedMatmul : Fuses<"quantized_matmul", "quantized", Products # ["dot_general"]> {
  let anchor = [Dequantised, ScaledSum];
  let benefit = 2;
  let summary = "x @ ((codes - zero) * scale), with 4- or 8-bit codes, per channel or grouped";
}

def FuseGatherMatmul : Fuses<"gather_matmul", "experts", ["dot_general", "convert"]> {
  let summary = "A product with matrices that indices pick from a stack, as routed experts are";
  let description = [{
    Declines a gather that fills, or whose matrices are used elsewhere.
  }];
}

def FuseRaggedMatmul : Fuses<"ragged_matmul", "experts", ["dot_general", "convert"]> {
  let summary = "`lax.ragged_dot`, which JAX writes as a masked product with every group";
  let description = [{
    The result is that of `chlo.ragged_dot`: a row meets only its own group's matrix, so a NaN in
    another does not reach it, and the group sizes must not be negative.
  }];
}

// The elementwise ops between an input and the root must multiply out to the activation, with exact
// coefficients. Only the irrational constants in the argument of a tanh, erf or exp may be rounded.
class FusesActivation<string patternName, list<string> rootOps>
    : Fuses<patternName, "activations", rootOps> {
  let benefit = 2;
}

def FuseGelu : FusesActivation<"gelu", Products # ["add", "subtract"]> {
  let anchor = [Gate];
  let summary = "Any spelling of GELU, by tanh, erf, erfc or a polynomial";
  let description = [{
    Declines a spelling that is accurate in the negative tail, if a logarithm, a root or a quotient
    then magnifies that tail.
  }];
}

def FuseSilu : FusesActivation<"silu", Products> {
  let anchor = [Gate];
  let summary = "Any spelling of x * sigmoid(x)";
}

def FuseSoftplus : FusesActivation<"softplus", ["select", "add", "convert"]> {
  let anchor = [Gate, Stretch<["log", "log_plus_one"], ArithmeticOps, 8>];
  let summary = "Any spelling of log(1 + exp(x)) that does not overflow";
}

def FuseLogaddexp : Fuses<"logaddexp", "activations", ["select"]> {
  let summary = "max(a, b) + log1p(exp(-|a - b|)), with a + b for equal infinities";
}

// --mps-fusion applies patterns of benefit 0 last, since they match parts or results of others.
let benefit = 0 in {
  def FuseSigmoid : Fuses<"sigmoid", "activations", ["divide", "logistic", "multiply", "add"]> {
    let anchor = [Stretch<GateOps, ArithmeticOps, 8>];
    let summary = "Any spelling of 1 / (1 + exp(-x))";
  }

  def FuseCrossEntropy : Fuses<"cross_entropy", "losses", ["add", "subtract", "negate"]> {
    let anchor = [Stretch<["mps.gather"], ScalingOps # SumOps, 6>];
    let summary = "logsumexp(x) - x[label], or -log_softmax(x)[label]";
  }

  def FuseRelu : Fuses<"relu", "activations", ["maximum"]> {
    let summary = "max(x, 0)";
  }

  def FuseAddmm : Fuses<"addmm", "addmm", Sums> {
    let anchor = [Stretch<["dot_general"], ScalingOps, 8>, Stretch<SumOps>];
    let summary = "A matrix product plus a bias or a residual";
  }
}
