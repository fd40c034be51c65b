// RUN: mps-translate --to-python %s | FileCheck %s

// CHECK: import mlx.core as mx
// CHECK-NOT: import
// CHECK: @mx.compile
// CHECK-NEXT: def predict(params, x):
// CHECK-NEXT: _check(PREDICT_ARGUMENTS, locals(), {})
// CHECK-NEXT: head = mx.sin(x @ params["w"][0]) * 0.1  # f32[2, 3]
// CHECK-NEXT: return [head, -head]
// CHECK: def main(*arrays):
module @jit_predict {
  func.func @main(%w: tensor<4x3xf32> loc("params['w'][0]"), %x: tensor<2x4xf32> loc("x"))
      -> (tensor<2x3xf32>, tensor<2x3xf32>) {
    %scale = stablehlo.constant dense<0.1> : tensor<2x3xf32>
    %0 = stablehlo.dot %x, %w : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.sine %0 : tensor<2x3xf32>
    %2 = stablehlo.multiply %1, %scale : tensor<2x3xf32> loc("jit(predict)/jvp(head)/mul")
    %3 = stablehlo.negate %2 : tensor<2x3xf32>
    return %2, %3 : tensor<2x3xf32>, tensor<2x3xf32>
  }
}
