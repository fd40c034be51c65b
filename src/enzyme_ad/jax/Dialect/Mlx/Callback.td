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

def Mlx_WaitOp : Mlx_BaseOp<"wait", "no_results", []> {
  let summary = "Computes its inputs and waits, so that the buffers that they read are free";
  let arguments = (ins Variadic<AnyArray>:$inputs);
  let results = (outs Variadic<AnyArray>:$outputs);
  let callee = "_wait";
}

def Mlx_TakeOverOp : Mlx_BaseOp<"take_over", "same_types", []> {
  let summary = "Gives an argument's only handle, if the caller has donated it";
  let arguments = (ins AnyArray:$a);
  let results = (outs AnyArray:$result);
  let callee = "_take_over";
}
