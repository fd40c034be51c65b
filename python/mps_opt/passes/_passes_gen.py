# Generated from TableGen by `python -m build_tools.tblgen`. Do not edit.

from .spec import PassOption, PassSpec

PASSES: dict[str, PassSpec] = {
    'lower-to-mlx': PassSpec('lower-to-mlx', 'lower:lower', 'Lower StableHLO and mps ops to MLX calls', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), PassOption('channels-last', True, 'Run --mlx-channels-last'), )),
    'mlx-call-layers': PassSpec('mlx-call-layers', 'mlx.layers:call_layers', 'Call the layer that holds each weight marked mlx.layer, for an export', ()),
    'mlx-carry-sizes': PassSpec('mlx-carry-sizes', 'mlx.outline.sizes:carry_sizes', 'Pass each function the symbolic sizes that its arguments do not show', ()),
    'mlx-channels-last': PassSpec('mlx-channels-last', 'mlx.channels:keep_channels_last', "Keep the activations between convolutions in MLX's channels-last layout", ()),
    'mlx-check-fixed-graph': PassSpec('mlx-check-fixed-graph', 'mlx.fixed_graph:check_fixed_graph', 'Refuse control flow that an .mlxfn file cannot hold', ()),
    'mlx-guard-compiled': PassSpec('mlx-guard-compiled', 'mlx.outline.guards:guard', "Keep mx.compile from changing a constant or exceeding Metal's 31 buffers", ()),
    'mlx-legalize': PassSpec('mlx-legalize', 'mlx.gpu:legalize_for', 'Make MLX calls legal on the target', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), )),
    'mlx-outline-layers': PassSpec('mlx-outline-layers', 'mlx.outline.layers:outline_layers', 'Make a repeated layer one function, in what --mlx-partition marked', ()),
    'mlx-partition': PassSpec('mlx-partition', 'mlx.outline.partition:partition', 'Mark what mx.compile can trace, outlining the stretches around control flow', ()),
    'mlx-prepare-weights': PassSpec('mlx-prepare-weights', 'mlx.weights:prepare_weights', 'Move work on the arguments marked mps.fixed into @prepare, which runs once', ()),
    'mlx-tune': PassSpec('mlx-tune', 'mlx.tune:tune', 'Rearrange MLX calls so that they do less work', (PassOption('as-module', False, 'Keep each weight whole, so that it can be a layer of an export'), )),
    'mps-cleanup': PassSpec('mps-cleanup', 'cleanup:cleanup', 'Merge equal pure ops and erase dead ones, in every dialect', ()),
    'mps-expand': PassSpec('mps-expand', 'stablehlo.expand:expand', 'Replace every mps op with its definition in StableHLO', ()),
    'mps-fast-math': PassSpec('mps-fast-math', 'stablehlo.simplify:fast_math', 'Simplify StableHLO, with algebra that may change rounding, NaNs and signed zeros', ()),
    'mps-flatten': PassSpec('mps-flatten', 'stablehlo.legalize.flatten:flatten', 'Leave only tensors: no tuples or futures, and tokens as empty arrays', ()),
    'mps-fusion': PassSpec('mps-fusion', 'stablehlo.fusion:fuse', 'Recognise attention, norms, rope and the like as mps ops', (PassOption('tidy', True, 'Canonicalise the result too'), PassOption('second-stage', True, 'Then apply the patterns of benefit 0, which match parts or results of the others'), PassOption('layers', False, 'Rewrite a layer that repeats once, and copy the result. Hits count it once'), )),
    'mps-generate-td': PassSpec('mps-generate-td', 'transform:generate', 'Add a transform script that applies the named patterns', (PassOption('patterns', '', 'Patterns as name<benefit>(parameter), separated by semicolons'), )),
    'mps-inline': PassSpec('mps-inline', 'stablehlo.inline:inline', 'Inline every call and drop the private functions', ()),
    'mps-note-full-precision': PassSpec('mps-note-full-precision', 'stablehlo.full_precision:note_full_precision', 'Mark a module whose float32 products must keep every bit of their inputs', ()),
    'mps-pipeline': PassSpec('mps-pipeline', '.compiler:pipeline_pass', 'Simplify, fuse, lower and tune, as mps_opt.compile does', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), )),
    'mps-place': PassSpec('mps-place', 'stablehlo.placement:place', 'Outline what should run on the host into mps.host regions', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), PassOption('early', False, 'Before fusion: take only what is marked, and long loops that need no lowering to price'), )),
    'mps-remove-transform': PassSpec('mps-remove-transform', 'transform:remove', 'Remove the transform scripts from the module', ()),
    'mps-simplify': PassSpec('mps-simplify', 'stablehlo.simplify:simplify', 'Simplify StableHLO without changing any value', ()),
    'mps-static-shapes': PassSpec('mps-static-shapes', 'stablehlo.legalize.static_shapes:make_shapes_static', 'Give ops whose shape operands are constant their static forms', ()),
    'mps-store-narrow-types': PassSpec('mps-store-narrow-types', 'stablehlo.legalize.narrow:store_narrow_types', 'Hold the types that MLX lacks, such as float8 and int4, in bytes', ()),
    'mps-symbolic-shapes': PassSpec('mps-symbolic-shapes', 'stablehlo.symbolic:name_sizes', 'Give each dynamic dimension a size, in terms of those of the arguments', ()),
    'transform-interpreter': PassSpec('transform-interpreter', 'transform:interpret', 'Run the transform scripts in the module', ()),
}
