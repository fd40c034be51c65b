// Calls that join the processes of `mlx.launch`. They are not `Pure`: every process has to make
// them in one order. MLX is lazy, so they go through `_world`, which keeps them in that order.

class Mlx_WorldOp<string method, string rule>
    : Mlx_BaseOp<"distributed." # method, rule, []> {
  let callee = "_world." # method;
  let results = (outs AnyArray:$result);
}

class Mlx_AllReduceOp<string method> : Mlx_WorldOp<method, "like_operand"> {
  let summary = "Calls `mx.distributed." # method # "`";
  let arguments = (ins NumberArray:$x);
}

def Mlx_AllMaxOp : Mlx_AllReduceOp<"all_max">;
def Mlx_AllMinOp : Mlx_AllReduceOp<"all_min">;
def Mlx_AllSumOp : Mlx_AllReduceOp<"all_sum">;

def Mlx_AllGatherOp : Mlx_WorldOp<"all_gather", "one_from_each_process"> {
  let summary = "Stacks the `x` of every process, with `mx.distributed.all_gather`";
  let arguments = (ins AnyArray:$x, I64Attr:$processes);
}

def Mlx_PermuteOp : Mlx_WorldOp<"permute", "sent_between_processes"> {
  let summary = "Sends `x` from the first rank of each pair to the second";
  let description = [{
    A process that nobody sends to gets zeros. On MLX's ring only neighbours can `send` and `recv`,
    so the processes between two ranks hand the array on.
  }];
  let arguments = (ins AnyArray:$x, IntListsAttr:$pairs);
}

def Mlx_UnanimousOp : Mlx_WorldOp<"unanimous", "like_operand"> {
  let summary = "Waits for a scalar, and raises unless it is the same in every process";
  let description = [{
    It guards each loop and branch that has a collective inside.
  }];
  let arguments = (ins BitsArray:$x);
}

def Mlx_BeginOp : Mlx_WorldOp<"begin", "meeting"> {
  let summary = "Waits for all processes, and raises unless each begins the program with this digest";
  let arguments = (ins I64Attr:$processes, StrAttr:$digest);
  let results = (outs Variadic<AnyArray>:$nothing);
}

def Mlx_EndOp : Mlx_WorldOp<"end", "meeting"> {
  let summary = "Starts every collective so far, since another process may be waiting for one";
  let arguments = (ins);
  let results = (outs Variadic<AnyArray>:$nothing);
}

def Mlx_RankOp : Mlx_Op<"distributed.rank", "rank_among"> {
  let summary = "The rank of this process, as a uint32 scalar";
  let arguments = (ins I64Attr:$processes);
  let callee = "_world.rank";
}
