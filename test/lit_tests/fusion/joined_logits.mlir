// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @sinks_with_values
// CHECK: "mps.fused_attention"{{.*}}tensor<1x1x7x8xf32>, tensor<1x1x7x8xf32>, tensor<1x1x3x7xf32>)
func.func @sinks_with_values(%q: tensor<3x8xf32>, %k: tensor<5x8xf32>, %v: tensor<7x8xf32>, %sinks: tensor<3x2xf32>) -> tensor<3x8xf32> {
  %scores = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<3x8xf32>, tensor<5x8xf32>) -> tensor<3x5xf32>
  %logits = stablehlo.concatenate %sinks, %scores, dim = 1 : (tensor<3x2xf32>, tensor<3x5xf32>) -> tensor<3x7xf32>
  %weights = "mps.softmax"(%logits) {axis = 1 : i64} : (tensor<3x7xf32>) -> tensor<3x7xf32>
  %y = stablehlo.dot_general %weights, %v, contracting_dims = [1] x [0] : (tensor<3x7xf32>, tensor<7x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// CHECK-LABEL: @joined_along_the_queries
// CHECK-NOT: mps.fused_attention
func.func @joined_along_the_queries(%q: tensor<3x8xf32>, %k: tensor<5x8xf32>, %more: tensor<2x5xf32>) -> tensor<5x8xf32> {
  %scores = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<3x8xf32>, tensor<5x8xf32>) -> tensor<3x5xf32>
  %logits = stablehlo.concatenate %more, %scores, dim = 0 : (tensor<2x5xf32>, tensor<3x5xf32>) -> tensor<5x5xf32>
  %weights = "mps.softmax"(%logits) {axis = 1 : i64} : (tensor<5x5xf32>) -> tensor<5x5xf32>
  %y = stablehlo.dot_general %weights, %k, contracting_dims = [1] x [0] : (tensor<5x5xf32>, tensor<5x8xf32>) -> tensor<5x8xf32>
  return %y : tensor<5x8xf32>
}
