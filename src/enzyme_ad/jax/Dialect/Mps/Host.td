// Not `Pure`: the program may call back to Python, so regions run in program order.
def Mps_HostOp : RuledOp<Mps_Dialect, "host", "host_region", []> {
  let summary = "A region that XLA's CPU backend runs";
  let description = [{
    `program` is a StableHLO module of one function. It is held as text because no later pass may
    touch it. `reason` says why it is not left to MLX, and `seconds` is the estimate of its time.
  }];
  let arguments = (ins Variadic<HostArray>:$inputs, StrAttr:$program, StrAttr:$reason,
                       F64Attr:$seconds);
  let results = (outs Variadic<HostArray>:$outputs);
}
