// Tuning patterns rearrange MLX calls, and may change only rounding. `Target.tuning` in
// python/mps_opt/targets/records.py names the groups and the patterns that suit a target.

#ifndef MPS_TUNING_BASE_TD
#define MPS_TUNING_BASE_TD

include "Passes/PatternBase.td"

// Less work on any device.
def Tune : PatternGroup<"tune">;
// For MLX's CPU backend.
def TuneCpu : PatternGroup<"tune_cpu">;
// For both GPU backends.
def TuneGpu : PatternGroup<"tune_gpu">;

// `file`, in python/mps_opt/passes/mlx/tune/, has a function with the pattern's name. It is called
// once on each op in `rootOps`, or on every op if there are none. The patterns take turns at the
// whole module, those of the highest benefit first.
class Tunes<string patternName, PatternGroup patternGroup, string file, list<string> rootOps>
    : PythonPattern<patternName, patternGroup, "mlx.tune." # file # ":" # patternName,
                    !foreach(root, rootOps, "mlx." # root)>;

#endif // MPS_TUNING_BASE_TD
