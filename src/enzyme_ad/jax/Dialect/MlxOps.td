#ifndef MLX_OPS_TD
#define MLX_OPS_TD

include "Dialect/Base.td"

def Mlx_Dialect : Dialect {
  let name = "mlx";
  let summary = "Calls to MLX";
  let description = [{
    One op per MLX function, named after it, plus structured control flow. Operands broadcast
    as they do in MLX, but are never promoted: a change of type is an `mlx.astype`.
  }];
  let cppNamespace = "::mlir::mlx";
}

// An op prints as a call of `callee` with its arguments in the order of their declaration.
// Attributes with a default, and every argument in `keywords`, are passed by name.
class Mlx_BaseOp<string mnemonic, string rule, list<Trait> traits>
    : RuledOp<Mlx_Dialect, mnemonic, rule, traits> {
  string callee = "mx." # mnemonic;
  list<string> keywords = [];
  // The Python operator that makes the same call, if there is one.
  string operator = "";
  // Whether it reads better as a method of its first operand.
  bit isMethod = false;
  // Whether MLX can return a view, and so launches no kernel.
  bit isView = false;
  let summary = "Calls `" # callee # "`";
}

class Mlx_Op<string mnemonic, string rule, list<Trait> traits = []>
    : Mlx_BaseOp<mnemonic, rule, !listconcat([Pure], traits)> {
  let results = (outs AnyArray:$result);
}

include "Dialect/Mlx/Creation.td"
include "Dialect/Mlx/Elementwise.td"
include "Dialect/Mlx/Random.td"
include "Dialect/Mlx/Shape.td"
include "Dialect/Mlx/Reduction.td"
include "Dialect/Mlx/Sort.td"
include "Dialect/Mlx/Matmul.td"
include "Dialect/Mlx/Packed.td"
include "Dialect/Mlx/Convolution.td"
include "Dialect/Mlx/Fft.td"
include "Dialect/Mlx/Fast.td"
include "Dialect/Mlx/Gradients.td"
include "Dialect/Mlx/DeltaRule.td"
include "Dialect/Mlx/Indexing.td"
include "Dialect/Mlx/Linalg.td"
include "Dialect/Mlx/Layers.td"
include "Dialect/Mlx/Control.td"
include "Dialect/Mlx/Distributed.td"
include "Dialect/Mlx/Kernel.td"
include "Dialect/Mlx/Callback.td"

#endif // MLX_OPS_TD
