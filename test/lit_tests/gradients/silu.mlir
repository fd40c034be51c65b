// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @silu(
// CHECK: "mps.silu_gradient"
func.func @silu(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> (tensor<4xf32>) {
  %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.negate %arg0 : tensor<4xf32>
  %2 = stablehlo.exponential %1 : tensor<4xf32>
  %3 = stablehlo.add %0, %2 : tensor<4xf32>
  %4 = stablehlo.divide %0, %3 : tensor<4xf32>
  %5 = stablehlo.multiply %arg1, %4 : tensor<4xf32>
  %6 = stablehlo.multiply %arg1, %arg0 : tensor<4xf32>
  %7 = stablehlo.subtract %0, %4 : tensor<4xf32>
  %8 = stablehlo.multiply %4, %7 : tensor<4xf32>
  %9 = stablehlo.multiply %6, %8 : tensor<4xf32>
  %10 = stablehlo.add %5, %9 : tensor<4xf32>
  return %10 : tensor<4xf32>
}

// CHECK-LABEL: @silu_of_another_value(
// CHECK-NOT: mps.silu_gradient
func.func @silu_of_another_value(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<4xf32>) -> (tensor<4xf32>) {
  %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.negate %arg0 : tensor<4xf32>
  %2 = stablehlo.exponential %1 : tensor<4xf32>
  %3 = stablehlo.add %0, %2 : tensor<4xf32>
  %4 = stablehlo.divide %0, %3 : tensor<4xf32>
  %5 = stablehlo.multiply %arg2, %4 : tensor<4xf32>
  %6 = stablehlo.multiply %arg2, %arg1 : tensor<4xf32>
  %7 = stablehlo.subtract %0, %4 : tensor<4xf32>
  %8 = stablehlo.multiply %4, %7 : tensor<4xf32>
  %9 = stablehlo.multiply %6, %8 : tensor<4xf32>
  %10 = stablehlo.add %5, %9 : tensor<4xf32>
  return %10 : tensor<4xf32>
}
