def Mps_GatedDeltaRuleOp : Mps_Op<"gated_delta_rule", "gated_delta_rule"> {
  let summary = "For each token: S *= gamma; S += beta (v - S k) k^T; y = S q";
  let description = [{
    q and k are `[B, T, Hk, Dk]`, v is `[B, T, Hv, Dv]`, beta is `[B, T, Hv]`, gamma is that or
    `[B, T, Hv, Dk]`, and the state S is `[B, Hv, Dv, Dk]`. All are float32. Neighbouring value
    heads share a key head.

    `decays` promises that gamma is an exponential or a sigmoid. One below 1e-6 may then be taken
    for 1e-6.
  }];
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$gamma,
                       FloatArray:$beta, FloatArray:$state,
                       DefaultValuedAttr<BoolAttr, "false">:$decays);
  let results = (outs FloatArray:$y, FloatArray:$final_state);
}

def Mps_GatedDeltaGradientOp : Mps_Op<"gated_delta_gradient", "gated_delta_gradient"> {
  let summary = "The gradients of mps.gated_delta_rule at all its operands, where Hk is Hv";
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$gamma,
                       FloatArray:$beta, FloatArray:$state, FloatArray:$cotangent,
                       FloatArray:$state_cotangent, DefaultValuedAttr<BoolAttr, "false">:$decays);
  let results = (outs FloatArray:$dq, FloatArray:$dk, FloatArray:$dv, FloatArray:$dgamma,
                      FloatArray:$dbeta, FloatArray:$dstate);
}
