// RUN: mps-opt %s --mps-fusion --mps-explain --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @softmax
// CHECK-NEXT: "mps.softmax"(%arg0) {axis = 1 : i64}
// CHECK-NEXT: return
func.func @softmax(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %6 = stablehlo.divide %3, %5 : tensor<4x4xf32>
  return %6 : tensor<4x4xf32>
}

// CHECK-LABEL: @maximum_over_another_axis
// CHECK-NOT: mps.softmax
func.func @maximum_over_another_axis(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [0] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  // expected-remark @below {{softmax declined: the exponent is not shifted by its maximum along the summed axis, so it can overflow}}
  %6 = stablehlo.divide %3, %5 : tensor<4x4xf32>
  return %6 : tensor<4x4xf32>
}

// CHECK-LABEL: @log_softmax
// CHECK-NEXT: "mps.log_softmax"(%arg0) {axis = 1 : i64}
// CHECK-NEXT: return
func.func @log_softmax(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x1xf32>
  %6 = stablehlo.log %5 : tensor<4x1xf32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1] : (tensor<4x1xf32>) -> tensor<4x4xf32>
  %8 = stablehlo.subtract %2, %7 : tensor<4x4xf32>
  return %8 : tensor<4x4xf32>
}

// CHECK-LABEL: @sum_of_other_logits
// CHECK-NOT: mps.log_softmax
func.func @sum_of_other_logits(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.reduce(%y init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %5 = stablehlo.subtract %y, %4 : tensor<4x4xf32>
  %6 = stablehlo.exponential %5 : tensor<4x4xf32>
  %7 = stablehlo.reduce(%6 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0] : (tensor<4xf32>) -> tensor<4x1xf32>
  %9 = stablehlo.log %8 : tensor<4x1xf32>
  %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<4x1xf32>) -> tensor<4x4xf32>
  // expected-remark @below {{log_softmax declined: the sum is not over the same logits}}
  %11 = stablehlo.subtract %2, %10 : tensor<4x4xf32>
  return %11 : tensor<4x4xf32>
}

// CHECK-LABEL: @logsumexp
// CHECK-NEXT: "mps.logsumexp"(%arg0) {axis = 1 : i64}
// CHECK-NEXT: return
func.func @logsumexp(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_1) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.is_finite %0 : (tensor<4xf32>) -> tensor<4xi1>
  %2 = stablehlo.select %1, %0, %cst : tensor<4xi1>, tensor<4xf32>
  %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %4 = stablehlo.subtract %x, %3 : tensor<4x4xf32>
  %5 = stablehlo.exponential %4 : tensor<4x4xf32>
  %6 = stablehlo.reduce(%5 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %7 = stablehlo.abs %6 : tensor<4xf32>
  %8 = stablehlo.log %7 : tensor<4xf32>
  %9 = stablehlo.add %8, %2 : tensor<4xf32>
  return %9 : tensor<4xf32>
}

// CHECK-LABEL: @maximum_not_added_back
// CHECK-NOT: mps.logsumexp
func.func @maximum_not_added_back(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.log %4 : tensor<4xf32>
  %6 = stablehlo.reduce(%x init: %cst_0) applies stablehlo.maximum across dimensions = [0] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %7 = stablehlo.add %5, %6 : tensor<4xf32>
  return %7 : tensor<4xf32>
}

// CHECK-LABEL: @cross_entropy
// CHECK: %[[SHIFTED:.+]] = stablehlo.subtract %arg0,
// CHECK: "mps.cross_entropy"(%[[SHIFTED]], 
func.func @cross_entropy(%x: tensor<4x4xf32>, %labels: tensor<4xi32>) -> tensor<4xf32> {
  %c = stablehlo.constant dense<4> : tensor<4x1xi32>
  %c_0 = stablehlo.constant dense<0> : tensor<4x1xi32>
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_1) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<4xf32>) -> tensor<4x1xf32>
  %6 = stablehlo.log %5 : tensor<4x1xf32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1] : (tensor<4x1xf32>) -> tensor<4x4xf32>
  %8 = stablehlo.subtract %2, %7 : tensor<4x4xf32>
  %9 = stablehlo.broadcast_in_dim %labels, dims = [0] : (tensor<4xi32>) -> tensor<4x1xi32>
  %10 = stablehlo.compare LT, %9, %c_0, SIGNED : (tensor<4x1xi32>, tensor<4x1xi32>) -> tensor<4x1xi1>
  %11 = stablehlo.add %9, %c : tensor<4x1xi32>
  %12 = stablehlo.select %10, %11, %9 : tensor<4x1xi1>, tensor<4x1xi32>
  %13 = stablehlo.reshape %12 : (tensor<4x1xi32>) -> tensor<4x1x1xi32>
  %14 = "stablehlo.gather"(%8, %13) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1>}> : (tensor<4x4xf32>, tensor<4x1x1xi32>) -> tensor<4x1xf32>
  %15 = stablehlo.reshape %14 : (tensor<4x1xf32>) -> tensor<4xf32>
  %16 = stablehlo.negate %15 : tensor<4xf32>
  return %16 : tensor<4xf32>
}

// CHECK-LABEL: @normalised_over_the_batch
// CHECK-NOT: mps.cross_entropy
func.func @normalised_over_the_batch(%x: tensor<4x4xf32>, %labels: tensor<4xi32>) -> tensor<4xf32> {
  %c = stablehlo.constant dense<4> : tensor<4x1xi32>
  %c_0 = stablehlo.constant dense<0> : tensor<4x1xi32>
  %cst = stablehlo.constant dense<0.0> : tensor<f32>
  %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %cst_1) applies stablehlo.maximum across dimensions = [0] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<4x4xf32>
  %3 = stablehlo.exponential %2 : tensor<4x4xf32>
  %4 = stablehlo.reduce(%3 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
  %6 = stablehlo.log %5 : tensor<1x4xf32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<4x4xf32>
  %8 = stablehlo.subtract %2, %7 : tensor<4x4xf32>
  %9 = stablehlo.broadcast_in_dim %labels, dims = [0] : (tensor<4xi32>) -> tensor<4x1xi32>
  %10 = stablehlo.compare LT, %9, %c_0, SIGNED : (tensor<4x1xi32>, tensor<4x1xi32>) -> tensor<4x1xi1>
  %11 = stablehlo.add %9, %c : tensor<4x1xi32>
  %12 = stablehlo.select %10, %11, %9 : tensor<4x1xi1>, tensor<4x1xi32>
  %13 = stablehlo.reshape %12 : (tensor<4x1xi32>) -> tensor<4x1x1xi32>
  %14 = "stablehlo.gather"(%8, %13) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1>}> : (tensor<4x4xf32>, tensor<4x1x1xi32>) -> tensor<4x1xf32>
  %15 = stablehlo.reshape %14 : (tensor<4x1xf32>) -> tensor<4xf32>
  %16 = stablehlo.negate %15 : tensor<4xf32>
  return %16 : tensor<4xf32>
}
