// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @attention(
// CHECK: "mps.attention_gradient"
func.func @attention(%arg0: tensor<3x4xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<5x2xf32>, %arg3: tensor<3x2xf32>) -> (tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x2xf32>) {
  %0 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<5x4xf32>) -> tensor<4x5xf32>
  %1 = stablehlo.dot_general %arg0, %0, contracting_dims = [1] x [0] : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %4 = stablehlo.maximum %3, %2 : tensor<3xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %7 = stablehlo.subtract %1, %6 : tensor<3x5xf32>
  %8 = stablehlo.exponential %7 : tensor<3x5xf32>
  %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %9 = stablehlo.reduce(%8 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %10 = stablehlo.broadcast_in_dim %9, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %12 = stablehlo.divide %8, %11 : tensor<3x5xf32>
  %13 = stablehlo.dot_general %arg3, %12, contracting_dims = [0] x [0] : (tensor<3x2xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %14 = stablehlo.transpose %13, dims = [1, 0] : (tensor<2x5xf32>) -> tensor<5x2xf32>
  %15 = stablehlo.dot_general %arg3, %arg2, contracting_dims = [1] x [1] : (tensor<3x2xf32>, tensor<5x2xf32>) -> tensor<3x5xf32>
  %16 = stablehlo.multiply %12, %15 : tensor<3x5xf32>
  %17 = stablehlo.negate %16 : tensor<3x5xf32>
  %18 = stablehlo.reduce(%17 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %19 = stablehlo.reshape %18 : (tensor<3xf32>) -> tensor<3x1xf32>
  %20 = stablehlo.reduce(%19 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32>
  %21 = stablehlo.broadcast_in_dim %20, dims = [0] : (tensor<3xf32>) -> tensor<3x5xf32>
  %22 = stablehlo.multiply %12, %21 : tensor<3x5xf32>
  %23 = stablehlo.add %16, %22 : tensor<3x5xf32>
  %24 = stablehlo.dot_general %23, %arg0, contracting_dims = [0] x [0] : (tensor<3x5xf32>, tensor<3x4xf32>) -> tensor<5x4xf32>
  %25 = stablehlo.transpose %24, dims = [1, 0] : (tensor<5x4xf32>) -> tensor<4x5xf32>
  %26 = stablehlo.dot_general %23, %0, contracting_dims = [1] x [1] : (tensor<3x5xf32>, tensor<4x5xf32>) -> tensor<3x4xf32>
  %27 = stablehlo.transpose %25, dims = [1, 0] : (tensor<4x5xf32>) -> tensor<5x4xf32>
  return %26, %27, %14 : tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x2xf32>
}

// CHECK-LABEL: @attention_with_a_soft_cap(
// CHECK-NOT: mps.attention_gradient
func.func @attention_with_a_soft_cap(%arg0: tensor<3x4xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<5x2xf32>, %arg3: tensor<3x2xf32>) -> (tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x2xf32>) {
  %0 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<5x4xf32>) -> tensor<4x5xf32>
  %1 = stablehlo.dot_general %arg0, %0, contracting_dims = [1] x [0] : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  %2 = stablehlo.tanh %1 : tensor<3x5xf32>
  %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
  %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3x5xf32>
  %4 = stablehlo.add %3, %2 : tensor<3x5xf32>
  %5 = stablehlo.subtract %3, %2 : tensor<3x5xf32>
  %6 = stablehlo.multiply %4, %5 : tensor<3x5xf32>
  %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %7 = stablehlo.reduce(%2 init: %cst_0) applies stablehlo.maximum across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %8 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %9 = stablehlo.maximum %8, %7 : tensor<3xf32>
  %10 = stablehlo.broadcast_in_dim %9, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %12 = stablehlo.subtract %2, %11 : tensor<3x5xf32>
  %13 = stablehlo.exponential %12 : tensor<3x5xf32>
  %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %14 = stablehlo.reduce(%13 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %15 = stablehlo.broadcast_in_dim %14, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %17 = stablehlo.divide %13, %16 : tensor<3x5xf32>
  %18 = stablehlo.dot_general %arg3, %17, contracting_dims = [0] x [0] : (tensor<3x2xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  %19 = stablehlo.transpose %18, dims = [1, 0] : (tensor<2x5xf32>) -> tensor<5x2xf32>
  %20 = stablehlo.dot_general %arg3, %arg2, contracting_dims = [1] x [1] : (tensor<3x2xf32>, tensor<5x2xf32>) -> tensor<3x5xf32>
  %21 = stablehlo.multiply %17, %20 : tensor<3x5xf32>
  %22 = stablehlo.negate %21 : tensor<3x5xf32>
  %23 = stablehlo.reduce(%22 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %24 = stablehlo.reshape %23 : (tensor<3xf32>) -> tensor<3x1xf32>
  %25 = stablehlo.reduce(%24 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32>
  %26 = stablehlo.broadcast_in_dim %25, dims = [0] : (tensor<3xf32>) -> tensor<3x5xf32>
  %27 = stablehlo.multiply %17, %26 : tensor<3x5xf32>
  %28 = stablehlo.add %21, %27 : tensor<3x5xf32>
  %29 = stablehlo.multiply %28, %6 : tensor<3x5xf32>
  %30 = stablehlo.dot_general %29, %arg0, contracting_dims = [0] x [0] : (tensor<3x5xf32>, tensor<3x4xf32>) -> tensor<5x4xf32>
  %31 = stablehlo.transpose %30, dims = [1, 0] : (tensor<5x4xf32>) -> tensor<4x5xf32>
  %32 = stablehlo.dot_general %29, %0, contracting_dims = [1] x [1] : (tensor<3x5xf32>, tensor<4x5xf32>) -> tensor<3x4xf32>
  %33 = stablehlo.transpose %31, dims = [1, 0] : (tensor<4x5xf32>) -> tensor<5x4xf32>
  return %32, %33, %19 : tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x2xf32>
}
