# Generated from TableGen by `python -m build_tools.tblgen`. Do not edit.

from .spec import PassOption, PassSpec

PASSES: dict[str, PassSpec] = {
    'lower-to-mlx': PassSpec('lower-to-mlx', 'lower:lower', 'Lower StableHLO and mps ops to MLX calls', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), )),
    'mlx-guard-compiled': PassSpec('mlx-guard-compiled', 'mlx.outline.guards:guard', "Keep mx.compile from changing a constant or exceeding Metal's 31 buffers", ()),
    'mlx-outline-layers': PassSpec('mlx-outline-layers', 'mlx.outline.layers:outline_layers', 'Make a repeated layer one function, in what --mlx-partition marked', ()),
    'mlx-partition': PassSpec('mlx-partition', 'mlx.outline.partition:partition', 'Mark what mx.compile can trace, outlining the stretches around control flow', ()),
    'mlx-tune': PassSpec('mlx-tune', 'mlx.tune:tune', 'Rearrange MLX calls so that they do less work', ()),
    'mps-cleanup': PassSpec('mps-cleanup', 'cleanup:cleanup', 'Merge equal pure ops and erase dead ones, in every dialect', ()),
    'mps-expand': PassSpec('mps-expand', 'stablehlo.expand:expand', 'Replace every mps op with its definition in StableHLO', ()),
    'mps-fast-math': PassSpec('mps-fast-math', 'stablehlo.simplify:fast_math', 'Simplify StableHLO, with algebra that may change rounding, NaNs and signed zeros', ()),
    'mps-fusion': PassSpec('mps-fusion', 'stablehlo.fusion:fuse', 'Recognise attention, norms, rope and the like as mps ops', ()),
    'mps-generate-td': PassSpec('mps-generate-td', 'transform:generate', 'Add a transform script that applies the named patterns', (PassOption('patterns', '', 'Patterns as name<benefit>(parameter), separated by semicolons'), )),
    'mps-inline': PassSpec('mps-inline', 'stablehlo.inline:inline', 'Inline every call and drop the private functions', ()),
    'mps-pipeline': PassSpec('mps-pipeline', 'pipeline:pipeline', 'Simplify, fuse, lower and tune, as mps_opt.compile does', (PassOption('target', 'auto', "The MLX backend: metal, cuda, cpu, or auto for this machine's"), )),
    'mps-remove-transform': PassSpec('mps-remove-transform', 'transform:remove', 'Remove the transform scripts from the module', ()),
    'mps-simplify': PassSpec('mps-simplify', 'stablehlo.simplify:simplify', 'Simplify StableHLO without changing any value', ()),
    'transform-interpreter': PassSpec('transform-interpreter', 'transform:interpret', 'Run the transform scripts in the module', ()),
}
