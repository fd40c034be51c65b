// Backward passes, as JAX has expanded them. Each is multiplied out and compared with its formula.

def FuseAttentionGradient : Fuses<"attention_gradient", "attention_gradient", ["dot_general"]> {
  let anchor = [Stretch<ExponentialOps, ArithmeticOps, 8>, Stretch<["dot_general"]>];
  let benefit = 3;
  let summary = "The gradients of attention at any of q, k and v";
  let description = [{
    Matches whatever masks, biases and shared heads the forward pass may have, normalising before
    or after the second dot, and a maximum that was differentiated too. The forward pass can then
    fuse.

    Declines dropout, soft caps, sinks, a scale that is not a constant, and a bias that needs its
    gradient.
  }];
}

def FuseSoftmaxGradient
    : Fuses<"softmax_gradient", "softmax_gradients", ["add", "subtract", "multiply"]> {
  let anchor = [SoftmaxArithmetic];
  let summary = "y * (g - sum(y * g)) for a softmax y, and g - y * sum(g) for its logarithm";
}

def FuseActivationGradient : Fuses<"activation_gradient", "activation_gradients", ["add"]> {
  let anchor = [Gate];
  let benefit = 3;
  let summary = "g times the derivative of SiLU, or of GELU by tanh, erf or erfc";
  let everyOperandFrom = !foreach(op, ["add", "convert", "divide", "multiply", "negate", "reshape",
                                       "transpose"], "stablehlo." # op);
}

def FuseRaggedMatmulGradient
    : Fuses<"ragged_matmul_gradient", "parameter_gradients", ["dot_general"]> {
  let summary = "The gradient of `lax.ragged_dot` at its matrices";
  let description = [{
    As in `ragged_matmul`, a NaN in one group's rows does not reach another group.
  }];
  let everyOperandFrom = ["stablehlo.select", "stablehlo.convert", "stablehlo.transpose"];
}

// These match the results of other fusions.
let benefit = 0 in {
  def FuseCrossEntropyGradient
      : Fuses<"cross_entropy_gradient", "softmax_gradients", ["add", "subtract"]> {
    let anchor = [SoftmaxArithmetic];
    let summary = "g * (softmax(x) - one_hot(labels)), with the one-hot compared or scattered";
  }

  def FusePickedLogProbability
      : PythonPattern<"picked_log_probability", Fusion,
                      "stablehlo.fusion.softmax_gradients:picked_log_probability", ["mps.gather"]> {
    let summary = "log_softmax(x)[label] is a cross entropy, wherever its sign is changed";
  }

  def FuseNormScaleGradient
      : Fuses<"norm_scale_gradient", "parameter_gradients", ["reduce", "dot_general"]> {
    let anchor = [Stretch<["mps.layer_norm", "mps.rms_norm"], FactorOps, 8>, Stretch<ReducingOps>];
    let summary = "The gradient of a norm's scale comes from the kernel that gives its input's";
  }

  def FuseGatherMatmulGradient
      : PythonPattern<"gather_matmul_gradient", Fusion,
                      "stablehlo.fusion.parameter_gradients:gather_matmul_gradient", ["mps.scatter"]> {
    let summary = "The gradient of matrices that indices picked, without a matrix for each row";
  }

  def FuseScatterIntoSum : Fuses<"scatter_into_sum", "parameter_gradients", ["add"]> {
    let summary = "x + zeros.at[i].add(u) is x.at[i].add(u), as for tied embeddings";
    let anyOperandFrom = ["mps.scatter"];
  }
}
