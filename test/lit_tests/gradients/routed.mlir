// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @routed(
// CHECK: "mps.gather_matmul_gradient"
func.func @routed(%arg0: tensor<5x3xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<5xi32>) -> (tensor<2x3x4xf32>) {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x4xf32>
  %1 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<5x3xf32>, tensor<5x4xf32>) -> tensor<5x3x4xf32>
  %c = stablehlo.constant dense<0> : tensor<i32>
  %2 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<5xi32>
  %3 = stablehlo.compare LT, %arg2, %2, SIGNED : (tensor<5xi32>, tensor<5xi32>) -> tensor<5xi1>
  %c_0 = stablehlo.constant dense<2> : tensor<i32>
  %4 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<5xi32>
  %5 = stablehlo.add %arg2, %4 : tensor<5xi32>
  %6 = stablehlo.select %3, %5, %arg2 : tensor<5xi1>, tensor<5xi32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0] : (tensor<5xi32>) -> tensor<5x1xi32>
  %8 = "stablehlo.scatter"(%0, %7, %1) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
    %9 = stablehlo.add %arg3, %arg4 : tensor<f32>
    stablehlo.return %9 : tensor<f32>
  }) : (tensor<2x3x4xf32>, tensor<5x1xi32>, tensor<5x3x4xf32>) -> tensor<2x3x4xf32>
  return %8 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @routed_to_a_maximum(
// CHECK-NOT: mps.gather_matmul_gradient
func.func @routed_to_a_maximum(%arg0: tensor<5x3xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<5xi32>) -> (tensor<2x3x4xf32>) {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x4xf32>
  %1 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<5x3xf32>, tensor<5x4xf32>) -> tensor<5x3x4xf32>
  %c = stablehlo.constant dense<0> : tensor<i32>
  %2 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<5xi32>
  %3 = stablehlo.compare LT, %arg2, %2, SIGNED : (tensor<5xi32>, tensor<5xi32>) -> tensor<5xi1>
  %c_0 = stablehlo.constant dense<2> : tensor<i32>
  %4 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<5xi32>
  %5 = stablehlo.add %arg2, %4 : tensor<5xi32>
  %6 = stablehlo.select %3, %5, %arg2 : tensor<5xi1>, tensor<5xi32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0] : (tensor<5xi32>) -> tensor<5x1xi32>
  %8 = "stablehlo.scatter"(%0, %7, %1) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
    %9 = stablehlo.maximum %arg3, %arg4 : tensor<f32>
    stablehlo.return %9 : tensor<f32>
  }) : (tensor<2x3x4xf32>, tensor<5x1xi32>, tensor<5x3x4xf32>) -> tensor<2x3x4xf32>
  return %8 : tensor<2x3x4xf32>
}
