def Mlx_GatedDeltaUpdateOp : Mlx_Op<"fast.gated_delta_update", "gated_delta_rule"> {
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$gamma,
                       FloatArray:$beta, FloatArray:$state);
  let results = (outs FloatArray:$y, FloatArray:$final_state);
}

def Mlx_GatedDeltaUpdateVjpOp : Mlx_Op<"vjp.gated_delta_update", "gated_delta_gradient"> {
  let summary = "Calls `mx.vjp` of `mx.fast.gated_delta_update`";
  let arguments = (ins FloatArray:$q, FloatArray:$k, FloatArray:$v, FloatArray:$gamma,
                       FloatArray:$beta, FloatArray:$state, FloatArray:$cotangent,
                       FloatArray:$state_cotangent);
  let results = (outs FloatArray:$dq, FloatArray:$dk, FloatArray:$dv, FloatArray:$dgamma,
                      FloatArray:$dbeta, FloatArray:$dstate);
}
