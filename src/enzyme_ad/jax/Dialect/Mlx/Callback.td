// Not `Pure`: callbacks are never merged, moved or dropped, so they run in program order.
def Mlx_HostCallbackOp : Mlx_BaseOp<"host_callback", "host_callback", [AttrSizedOperandSegments]> {
  let summary = "Waits for its inputs, and calls a Python function of the running process";
  let description = [{
    `index` picks the function from those given to the executable. The results have the types of
    `like`, whose values are never computed.
  }];
  let arguments = (ins Variadic<AnyArray>:$inputs, Variadic<AnyArray>:$like, I64Attr:$index);
  let results = (outs Variadic<AnyArray>:$outputs);
  let callee = "_host_callback";
}

def Mlx_HostCallOp : Mlx_BaseOp<"host_call", "stored_host_region", []> {
  let summary = "Waits for its inputs, and has XLA's CPU backend run a program on them";
  let description = [{
    What `mps.host` is lowered to. The runtime provides it, so an export cannot hold one.
  }];
  let arguments = (ins Variadic<HostArray>:$inputs, StrAttr:$program, StrAttr:$reason,
                       F64Attr:$seconds);
  let results = (outs Variadic<HostArray>:$outputs);
  let callee = "_host";
}
