// Every pass of mps-opt. Its flags and its --help are generated from these records.

#ifndef MPS_PASSES_TD
#define MPS_PASSES_TD

include "mlir/Pass/PassBase.td"

// `function` is "module:name" under python/mps_opt/passes/. It takes the module, the report
// and the options as keyword arguments.
class MpsPass<string flag, string function> : Pass<flag, "::mlir::ModuleOp"> {
  string implementation = function;
}

defvar TargetOption = Option<"target", "target", "std::string", "\"auto\"",
                             "The MLX backend: metal, cuda, cpu, or auto for this machine's">;

def InlinePass : MpsPass<"mps-inline", "stablehlo.inline:inline"> {
  let summary = "Inline every call and drop the private functions";
}

def CleanupPass : MpsPass<"mps-cleanup", "cleanup:cleanup"> {
  let summary = "Merge equal pure ops and erase dead ones, in every dialect";
}

def SimplifyPass : MpsPass<"mps-simplify", "stablehlo.simplify:simplify"> {
  let summary = "Simplify StableHLO without changing any value";
}

def FastMathPass : MpsPass<"mps-fast-math", "stablehlo.simplify:fast_math"> {
  let summary = "Simplify StableHLO, with algebra that may change rounding, NaNs and signed zeros";
}

def FusionPass : MpsPass<"mps-fusion", "stablehlo.fusion:fuse"> {
  let summary = "Recognise attention, norms, rope and the like as mps ops";
  let description = [{
    Works on raw JAX output: it inlines and canonicalises first.
  }];
}

def ExpandPass : MpsPass<"mps-expand", "stablehlo.expand:expand"> {
  let summary = "Replace every mps op with its definition in StableHLO";
}

def LowerToMlxPass : MpsPass<"lower-to-mlx", "lower:lower"> {
  let summary = "Lower StableHLO and mps ops to MLX calls";
  let description = [{
    For `metal` and `cuda`, each call that the GPU refuses is marked `mlx.stream = "cpu"`.
  }];
  let options = [TargetOption];
}

def TunePass : MpsPass<"mlx-tune", "mlx.tune:tune"> {
  let summary = "Rearrange MLX calls so that they do less work";
  let description = [{
    Applies the [patterns](patterns.md) that the module's target names: the group `tune`, and
    `tune_cpu` or `tune_gpu`. Each goes over the module once, in the order of their benefits.
  }];
}

def PartitionPass : MpsPass<"mlx-partition", "mlx.outline.partition:partition"> {
  let summary = "Mark what mx.compile can trace, outlining the stretches around control flow";
}

def GuardCompiledPass : MpsPass<"mlx-guard-compiled", "mlx.outline.guards:guard"> {
  let summary = "Keep mx.compile from changing a constant or exceeding Metal's 31 buffers";
}

def OutlineLayersPass : MpsPass<"mlx-outline-layers", "mlx.outline.layers:outline_layers"> {
  let summary = "Make a repeated layer one function, in what --mlx-partition marked";
}

def PipelinePass : MpsPass<"mps-pipeline", "pipeline:pipeline"> {
  let summary = "Simplify, fuse, lower and tune, as mps_opt.compile does";
  let options = [TargetOption];
}

def GenerateTdPass : MpsPass<"mps-generate-td", "transform:generate"> {
  let summary = "Add a transform script that applies the named patterns";
  let options = [
    Option<"patterns", "patterns", "std::string", "\"\"",
           "Patterns as name<benefit>(parameter), separated by semicolons">
  ];
}

def TransformInterpreterPass : MpsPass<"transform-interpreter", "transform:interpret"> {
  let summary = "Run the transform scripts in the module";
}

def RemoveTransformPass : MpsPass<"mps-remove-transform", "transform:remove"> {
  let summary = "Remove the transform scripts from the module";
}

#endif // MPS_PASSES_TD
