// Every pass of mps-opt. Its flags and its --help are generated from these records.

#ifndef MPS_PASSES_TD
#define MPS_PASSES_TD

include "mlir/Pass/PassBase.td"

// `function` is "module:name" under python/mps_opt/passes/, or with a leading dot, beside it. It
// takes the module, the report and the options as keyword arguments.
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

def ShardPass : MpsPass<"mps-partition", "stablehlo.partition:partition"> {
  let summary = "Turn a sharded module into the program of one process, with collectives";
  let description = [{
    Shardy does the partitioning. `mps.tiles` says which part of an argument or a result each
    process holds. `--lower-to-mlx` runs it first. See [several machines](../machines.md).
  }];
  let options = [
    Option<"ranks", "ranks", "std::string", "\"\"",
           "The rank of the process behind each device, separated by commas; by default, in order">
  ];
}

def MergeReductionsPass
    : MpsPass<"mps-merge-reductions", "stablehlo.partition.merge:merge_reductions"> {
  let summary = "Join small all-reduces or reduce-scatters that do not depend on each other";
  let options = [
    Option<"bucketBytes", "bucket-bytes", "int64_t", "33554432",
           "The size of a joined array. One of more than half of it is left alone">
  ];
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
  let options = [
    Option<"tidy", "tidy", "bool", "true", "Canonicalise the result too">,
    Option<"secondStage", "second-stage", "bool", "true",
           "Then apply the patterns of benefit 0, which match parts or results of the others">,
    Option<"fold", "fold", "bool", "false",
           "Rewrite a layer that repeats once, and copy the result. Hits count it once">
  ];
}

def PlacePass : MpsPass<"mps-place", "stablehlo.placement:place"> {
  let summary = "Outline what should run on the host into mps.host regions";
  let description = [{
    That is a loop or linear algebra that a GPU would only spend launches and waits on, what MLX
    cannot compute, and what `compute_on("device_host")` marks. See [placement](../placement.md).
  }];
  let options = [
    TargetOption,
    Option<"early", "early", "bool", "false",
           "Before fusion: take only what is marked, and long loops that need no lowering to price">
  ];
}

def ExpandPass : MpsPass<"mps-expand", "stablehlo.expand:expand"> {
  let summary = "Replace every mps op with its definition in StableHLO";
}

def SymbolicShapesPass : MpsPass<"mps-symbolic-shapes", "stablehlo.symbolic:name_sizes"> {
  let summary = "Give each dynamic dimension a size, in terms of those of the arguments";
  let description = [{
    `--mps-fusion` and `--lower-to-mlx` run it first. See [symbolic shapes](../symbolic-shapes.md).
  }];
}

def UpdateInPlacePass : MpsPass<"mps-update-in-place", "stablehlo.caches:update_in_place"> {
  let summary = "Write a cache of many layers where it lies, if its argument is `mps.donated`";
  let options = [TargetOption];
}

def NoteFullPrecisionPass
    : MpsPass<"mps-note-full-precision", "stablehlo.full_precision:note_full_precision"> {
  let summary = "Mark a module whose float32 products must keep every bit of their inputs";
}

def StaticShapesPass
    : MpsPass<"mps-static-shapes", "stablehlo.legalize.static_shapes:make_shapes_static"> {
  let summary = "Give ops whose shape operands are constant their static forms";
}

def FlattenPass : MpsPass<"mps-flatten", "stablehlo.legalize.flatten:flatten"> {
  let summary = "Leave only tensors: no tuples or futures, and tokens as empty arrays";
}

def StoreNarrowTypesPass
    : MpsPass<"mps-store-narrow-types", "stablehlo.legalize.narrow:store_narrow_types"> {
  let summary = "Hold the types that MLX lacks, such as float8 and int4, in bytes";
  let description = [{
    Arithmetic on them is done in a wider type, between two `narrow.convert` ops.
  }];
}

def LowerToMlxPass : MpsPass<"lower-to-mlx", "lower:lower"> {
  let summary = "Lower StableHLO and mps ops to MLX calls";
  let description = [{
    It first runs `--mps-inline`, `--mps-note-full-precision`, `--mps-static-shapes`,
    `--mps-flatten` and `--mps-store-narrow-types`, and afterwards `--mlx-channels-last`,
    `--mps-cleanup` and `--mlx-legalize`.
  }];
  let options = [
    TargetOption,
    Option<"channelsLast", "channels-last", "bool", "true", "Run --mlx-channels-last">
  ];
}

def ChannelsLastPass : MpsPass<"mlx-channels-last", "mlx.channels:keep_channels_last"> {
  let summary = "Keep the activations between convolutions in MLX's channels-last layout";
}

def LegalizePass : MpsPass<"mlx-legalize", "mlx.gpu:legalize_for"> {
  let summary = "Make MLX calls legal on the target";
  let description = [{
    Each call that the target's GPU refuses is marked `mlx.stream = "cpu"`, and a view that one of
    its kernels would misread is made contiguous.
  }];
  let options = [TargetOption];
}

def TunePass : MpsPass<"mlx-tune", "mlx.tune:tune"> {
  let options = [Option<"as_module", "as-module", "bool", "false",
                        "Keep each weight whole, so that it can be a layer of an export">];
  let summary = "Rearrange MLX calls so that they do less work";
  let description = [{
    Applies the [patterns](patterns.md) that the module's target names: the group `tune`, and
    `tune_cpu` or `tune_gpu`. Each goes over the module once, in the order of their benefits.
  }];
}

def MeetPass : MpsPass<"mlx-meet", "mlx.meetings:meet"> {
  let summary = "Have the processes check that they run one program, and take the same branches";
}

def CheckFixedGraphPass : MpsPass<"mlx-check-fixed-graph", "mlx.fixed_graph:check_fixed_graph"> {
  let summary = "Refuse control flow that an .mlxfn file cannot hold";
}

def CallLayersPass : MpsPass<"mlx-call-layers", "mlx.layers:call_layers"> {
  let summary = "Call the layer that holds each weight marked mlx.layer, for an export";
  let description = [{
    The mark is `linear`, `embedding`, `rms_norm` or `layer_norm`, or `bias` on a vector that such a
    layer adds. Since a model's floats may be given another type, calls that depend on the type
    get a cast to the present one.
  }];
}

def SchedulePass : MpsPass<"mlx-schedule", "mlx.schedule:schedule"> {
  let summary = "Compute each weight's gradient beside its layer, and its update soon after";
  let description = [{
    Orders them with `mx.depends`, if the cost model then finds a lower peak of memory.
  }];
}

def RunAheadPass : MpsPass<"mlx-run-ahead", "mlx.run_ahead:run_ahead"> {
  let summary = "Have a light data-dependent loop queue its next step before it waits for a GPU";
}

def PrepareWeightsPass : MpsPass<"mlx-prepare-weights", "mlx.weights:prepare_weights"> {
  let summary = "Move work on the arguments marked mps.fixed into @prepare, which runs once";
  let description = [{
    That is the repacking of quantised weights, casts, a convolution's layout, or the scale of a
    batch norm. The entry function takes the results of `@prepare` ahead of its own arguments.
    A result that is more than twice the size of its sources is not kept.
  }];
}

def WaitForReadersPass : MpsPass<"mlx-wait-for-readers", "mlx.readers:wait_for_readers"> {
  let summary = "Wait for the ops that read a large `mps.donated` argument before updating it";
}

def ExposeLanesPass : MpsPass<"mlx-expose-lanes", "mlx.kernels.lanes:expose_lanes"> {
  let summary = "Rearrange loops and long reductions so that a kernel finds lanes in them";
  let description = [{
    A loop whose steps sum across its lanes keeps only its recurrence, and the rest follows it for
    all steps at once. A long reduction to a few numbers is done in two stages. For the CPU, a
    large softmax or cross-entropy is spelled out.
  }];
}

def FormKernelsPass : MpsPass<"mlx-form-kernels", "mlx.kernels.forming:form_kernels"> {
  let summary = "Make generated kernels of maps, reductions and whole loops";
  let description = [{
    Each becomes an `mlx.kernel` and a function. See [generated kernels](../kernels.md).
  }];
  let options = [
    Option<"generate", "generate", "std::string", "\"\"",
           "auto, always or never; by default, what MPS_OPT_GENERATE_KERNELS says">
  ];
}

def PrintKernelsPass : MpsPass<"mlx-print-kernels", "mlx.kernels.texts:print_kernels"> {
  let summary = "Give the function of each kernel its text, in the target's language";
  let options = [
    Option<"standalone", "standalone", "bool", "false",
           "For source that runs without mps-opt, and so without a trial or a C++ compiler">,
    Option<"kernels", "kernels", "bool", "false",
           "Give standalone source its kernels all the same. Otherwise it has the plain calls">,
    Option<"fixed_graph", "fixed-graph", "bool", "false",
           "For a program that is recorded as one graph, which keeps the plain calls">
  ];
}

def CheckLimitsPass : MpsPass<"mlx-check-limits", "mlx.limits:check_limits"> {
  let summary = "Refuse an axis that MLX cannot index, and note how much a large program allocates";
}

def InsertProbesPass : MpsPass<"mlx-insert-probes", "mlx.probes:insert_probes"> {
  let summary = "Call the profiler after the calls of each source line";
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

def CarrySizesPass : MpsPass<"mlx-carry-sizes", "mlx.outline.sizes:carry_sizes"> {
  let summary = "Pass each function the symbolic sizes that its arguments do not show";
}

def PipelinePass : MpsPass<"mps-pipeline", ".compiler:pipeline_pass"> {
  let summary = "Simplify, fuse, lower and tune, as mps_opt.compile does";
  let options = [TargetOption];
}

def ViewOpGraphPass : MpsPass<"view-op-graph", "op_graph:view_op_graph"> {
  let summary = "Write the module as a Graphviz graph, with fused ops marked";
  let options = [
    Option<"file", "file", "std::string", "\"\"", "Where to write it, in place of standard error">,
    Option<"foldLayers", "fold-layers", "bool", "true", "Draw a repeated layer once">
  ];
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
