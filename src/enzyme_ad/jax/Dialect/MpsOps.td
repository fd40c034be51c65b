#ifndef MPS_OPS_TD
#define MPS_OPS_TD

include "Dialect/Base.td"

def Mps_Dialect : Dialect {
  let name = "mps";
  let summary = "What a program computes: attention, a norm, a gather";
  let description = [{
    Fusion replaces StableHLO subgraphs with these ops. Each is defined by its expansion to
    StableHLO, which `--mps-expand` writes out.
  }];
  let cppNamespace = "::mlir::mps";
}

class Mps_Op<string mnemonic, string rule, list<Trait> traits = []>
    : RuledOp<Mps_Dialect, mnemonic, rule, !listconcat([Pure], traits)>;

include "Dialect/Mps/Indexing.td"
include "Dialect/Mps/Activations.td"
include "Dialect/Mps/Attention.td"
include "Dialect/Mps/Matmul.td"
include "Dialect/Mps/Packed.td"
include "Dialect/Mps/Norms.td"
include "Dialect/Mps/Softmax.td"
include "Dialect/Mps/Reductions.td"
include "Dialect/Mps/Host.td"
include "Dialect/Mps/Gradients.td"
include "Dialect/Mps/DeltaRule.td"

#endif // MPS_OPS_TD
