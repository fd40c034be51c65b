// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @one_softmax
// CHECK: "mps.fused_attention"{{.*}}(tensor<1x1x1x8xf32>, tensor<1x1x8x8xf32>, tensor<1x1x8x8xf32>)
func.func @one_softmax(%q: tensor<8xf32>, %old: tensor<5x8xf32>, %new: tensor<3x8xf32>) -> tensor<8xf32> {
  %y = func.call @attend(%q, %q, %old, %new) : (tensor<8xf32>, tensor<8xf32>, tensor<5x8xf32>, tensor<3x8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @two_queries
// CHECK-NOT: mps.fused_attention
func.func @two_queries(%q: tensor<8xf32>, %p: tensor<8xf32>, %old: tensor<5x8xf32>, %new: tensor<3x8xf32>) -> tensor<8xf32> {
  %y = func.call @attend(%q, %p, %old, %new) : (tensor<8xf32>, tensor<8xf32>, tensor<5x8xf32>, tensor<3x8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

func.func private @attend(%q: tensor<8xf32>, %p: tensor<8xf32>, %old: tensor<5x8xf32>, %new: tensor<3x8xf32>) -> tensor<8xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %a = stablehlo.dot_general %old, %q, contracting_dims = [1] x [0] : (tensor<5x8xf32>, tensor<8xf32>) -> tensor<5xf32>
  %b = stablehlo.dot_general %new, %p, contracting_dims = [1] x [0] : (tensor<3x8xf32>, tensor<8xf32>) -> tensor<3xf32>
  %max_a = stablehlo.reduce(%a init: %lowest) applies stablehlo.maximum across dimensions = [0] : (tensor<5xf32>, tensor<f32>) -> tensor<f32>
  %max_b = stablehlo.reduce(%b init: %lowest) applies stablehlo.maximum across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  %peak = stablehlo.maximum %max_a, %max_b : tensor<f32>
  %peak_a = stablehlo.broadcast_in_dim %peak, dims = [] : (tensor<f32>) -> tensor<5xf32>
  %peak_b = stablehlo.broadcast_in_dim %peak, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %shifted_a = stablehlo.subtract %a, %peak_a : tensor<5xf32>
  %shifted_b = stablehlo.subtract %b, %peak_b : tensor<3xf32>
  %exp_a = stablehlo.exponential %shifted_a : tensor<5xf32>
  %exp_b = stablehlo.exponential %shifted_b : tensor<3xf32>
  %sum_a = stablehlo.reduce(%exp_a init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<5xf32>, tensor<f32>) -> tensor<f32>
  %sum_b = stablehlo.reduce(%exp_b init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
  %total = stablehlo.add %sum_a, %sum_b : tensor<f32>
  %total_a = stablehlo.broadcast_in_dim %total, dims = [] : (tensor<f32>) -> tensor<5xf32>
  %total_b = stablehlo.broadcast_in_dim %total, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %weights_a = stablehlo.divide %exp_a, %total_a : tensor<5xf32>
  %weights_b = stablehlo.divide %exp_b, %total_b : tensor<3xf32>
  %y_a = stablehlo.dot_general %weights_a, %old, contracting_dims = [0] x [0] : (tensor<5xf32>, tensor<5x8xf32>) -> tensor<8xf32>
  %y_b = stablehlo.dot_general %weights_b, %new, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3x8xf32>) -> tensor<8xf32>
  %y = stablehlo.add %y_a, %y_b : tensor<8xf32>
  return %y : tensor<8xf32>
}
