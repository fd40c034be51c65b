// Regions may use any value defined above them. Each has one block, which ends in `mlx.yield`.

class Mlx_RegionOp<string mnemonic, list<Trait> traits = []>
    : Mlx_BaseOp<mnemonic, "", !listconcat([RecursiveMemoryEffects], traits)> {
  let results = (outs Variadic<AnyArray>:$outputs);
}

def Mlx_ForOp : Mlx_RegionOp<"for", [AttrSizedOperandSegments]> {
  let summary = "A loop whose number of steps is known before it starts";
  let description = [{
    It runs `steps` times, or else `count` times: a scalar that is read from the device once,
    and counts as zero if it is negative.

    The body takes the carried values and then, at step `i`, row `i` of each of `xs`. It yields
    the next carried values and then any number of rows. The results are the last carried values
    and then those rows, stacked along a new first axis. A loop that reads or yields rows has
    `steps`, at least one.
  }];
  let arguments = (ins Variadic<AnyArray>:$inits, Variadic<AnyArray>:$xs,
                       Optional<IntegerArray>:$count, OptionalAttr<I64Attr>:$steps);
  let regions = (region SizedRegion<1>:$body);
}

def Mlx_WhileOp : Mlx_RegionOp<"while"> {
  let summary = "A loop that waits for the device to test its condition";
  let description = [{
    Both regions take the carried values. The first yields a boolean scalar.
  }];
  let arguments = (ins Variadic<AnyArray>:$inits);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
}

def Mlx_SwitchOp : Mlx_RegionOp<"switch"> {
  let summary = "Runs the branch that a scalar selects";
  let description = [{
    False selects the first branch, true the second, and an index out of range the last.
  }];
  let arguments = (ins BitsArray:$index);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

def Mlx_IfOp : Mlx_RegionOp<"if"> {
  let summary = "Runs the first region if a symbolic size is at least 0, and otherwise the second";
  let description = [{
    Python decides it from the shapes, so it waits for nothing and `mx.compile` can trace it.
  }];
  let arguments = (ins I64Attr:$margin);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
}

def Mlx_YieldOp : Mlx_BaseOp<"yield", "", [Terminator]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<AnyArray>:$values);
}

def Mlx_CallOp : Mlx_BaseOp<"call", "", []> {
  let summary = "Calls a function that is defined earlier in the module";
  let description = [{
    MLIR cannot resolve a `func.call` inside the region of an unregistered op.
  }];
  let arguments = (ins Variadic<AnyArray>:$inputs, StrAttr:$function);
  let results = (outs Variadic<AnyArray>:$outputs);
}
