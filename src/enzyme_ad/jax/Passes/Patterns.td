// Every rewrite pattern.

#ifndef MPS_PATTERNS_TD
#define MPS_PATTERNS_TD

include "Passes/PatternBase.td"

include "Passes/Simplify/Vocabulary.td"
include "Passes/Simplify/Constants.td"
include "Passes/Simplify/ControlFlow.td"
include "Passes/Simplify/Elementwise.td"
include "Passes/Simplify/FastMath.td"
include "Passes/Simplify/Masks.td"
include "Passes/Simplify/Products.td"
include "Passes/Simplify/Shapes.td"
include "Passes/Fusion/Reductions.td"

include "Passes/Fusion/Indexing.td"
include "Passes/Simplify/Slices.td"
include "Passes/Simplify/Residuals.td"

include "Passes/Fusion/Anchors.td"
include "Passes/Fusion/Layers.td"
include "Passes/Fusion/PyTorch.td"
include "Passes/Fusion/Gradients.td"
include "Passes/Fusion/DeltaRule.td"
include "Passes/Fusion/Packed.td"

include "Passes/Tuning/Calls.td"
include "Passes/Tuning/Products.td"
include "Passes/Tuning/Training.td"
include "Passes/Tuning/Packed.td"
include "Passes/Tuning/Decoding.td"
include "Passes/Tuning/CpuCalls.td"

#endif // MPS_PATTERNS_TD
