def Mlx_KernelOp : Mlx_BaseOp<"kernel", "", [Pure]> {
  let summary = "Computes an earlier function of the module in one generated kernel";
  let description = [{
    The body of `function` is plain MLX calls. They define the results, and they run wherever the
    kernel cannot.

    `lanes` has an entry for each axis of each result: the number of an axis of the kernel's grid,
    or -1 if each lane goes through the whole axis. It decides the speed, and never the results.

    The rest is for the cost model: the operations of all workers, the most that one does in a row,
    the bytes that are read, and whether a loop whose length depends on data was counted as one step.
  }];
  let arguments = (ins Variadic<AnyArray>:$inputs, StrAttr:$function, IntListsAttr:$lanes,
                       DefaultValuedAttr<I64Attr, "0">:$flops,
                       DefaultValuedAttr<I64Attr, "0">:$depth,
                       DefaultValuedAttr<I64Attr, "0">:$bytes,
                       DefaultValuedAttr<BoolAttr, "false">:$has_open_loop);
  let results = (outs Variadic<AnyArray>:$outputs);
}
