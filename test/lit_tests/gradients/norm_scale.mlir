// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @norm_scale(
// CHECK: "mps.scaled_norm_gradient"
func.func @norm_scale(%arg0: tensor<3x4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<4xf32>) {
  %0 = stablehlo.multiply %arg0, %arg0 : tensor<3x4xf32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x4xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %cst_0 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
  %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %4 = stablehlo.divide %2, %3 : tensor<3x1xf32>
  %cst_1 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %5 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %6 = stablehlo.add %4, %5 : tensor<3x1xf32>
  %7 = stablehlo.rsqrt %6 : tensor<3x1xf32>
  %8 = stablehlo.divide %7, %6 : tensor<3x1xf32>
  %cst_2 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
  %9 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %10 = stablehlo.multiply %9, %8 : tensor<3x1xf32>
  %11 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x4xf32>
  %12 = stablehlo.multiply %arg0, %11 : tensor<3x4xf32>
  %13 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
  %14 = stablehlo.multiply %12, %arg2 : tensor<3x4xf32>
  %15 = stablehlo.reduce(%14 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<3x4xf32>, tensor<f32>) -> tensor<4xf32>
  %16 = stablehlo.reshape %15 : (tensor<4xf32>) -> tensor<1x4xf32>
  %17 = stablehlo.broadcast_in_dim %13, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<3x4xf32>
  %18 = stablehlo.multiply %arg2, %17 : tensor<3x4xf32>
  %19 = stablehlo.reduce(%16 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<1x4xf32>, tensor<f32>) -> tensor<4xf32>
  %20 = stablehlo.multiply %arg0, %18 : tensor<3x4xf32>
  %21 = stablehlo.reduce(%20 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x4xf32>, tensor<f32>) -> tensor<3xf32>
  %22 = stablehlo.reshape %21 : (tensor<3xf32>) -> tensor<3x1xf32>
  %23 = stablehlo.multiply %18, %11 : tensor<3x4xf32>
  %24 = stablehlo.multiply %22, %10 : tensor<3x1xf32>
  %25 = stablehlo.divide %24, %3 : tensor<3x1xf32>
  %26 = stablehlo.reduce(%25 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32>
  %27 = stablehlo.broadcast_in_dim %26, dims = [0] : (tensor<3xf32>) -> tensor<3x4xf32>
  %28 = stablehlo.multiply %arg0, %27 : tensor<3x4xf32>
  %29 = stablehlo.multiply %27, %arg0 : tensor<3x4xf32>
  %30 = stablehlo.add %23, %29 : tensor<3x4xf32>
  %31 = stablehlo.add %30, %28 : tensor<3x4xf32>
  return %31, %19 : tensor<3x4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @norm_scale_for_another_cotangent(
// CHECK-NOT: mps.scaled_norm_gradient
func.func @norm_scale_for_another_cotangent(%arg0: tensor<3x4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<3x4xf32>, %arg3: tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<4xf32>) {
  %0 = stablehlo.multiply %arg0, %arg0 : tensor<3x4xf32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x4xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %cst_0 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
  %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %4 = stablehlo.divide %2, %3 : tensor<3x1xf32>
  %cst_1 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %5 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %6 = stablehlo.add %4, %5 : tensor<3x1xf32>
  %7 = stablehlo.rsqrt %6 : tensor<3x1xf32>
  %8 = stablehlo.divide %7, %6 : tensor<3x1xf32>
  %cst_2 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
  %9 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
  %10 = stablehlo.multiply %9, %8 : tensor<3x1xf32>
  %11 = stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
  %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<3x4xf32>
  %13 = stablehlo.multiply %arg2, %12 : tensor<3x4xf32>
  %14 = stablehlo.multiply %arg0, %13 : tensor<3x4xf32>
  %15 = stablehlo.reduce(%14 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x4xf32>, tensor<f32>) -> tensor<3xf32>
  %16 = stablehlo.reshape %15 : (tensor<3xf32>) -> tensor<3x1xf32>
  %17 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x4xf32>
  %18 = stablehlo.multiply %13, %17 : tensor<3x4xf32>
  %19 = stablehlo.multiply %16, %10 : tensor<3x1xf32>
  %20 = stablehlo.divide %19, %3 : tensor<3x1xf32>
  %21 = stablehlo.reduce(%20 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32>
  %22 = stablehlo.broadcast_in_dim %21, dims = [0] : (tensor<3xf32>) -> tensor<3x4xf32>
  %23 = stablehlo.multiply %arg0, %22 : tensor<3x4xf32>
  %24 = stablehlo.multiply %22, %arg0 : tensor<3x4xf32>
  %25 = stablehlo.add %18, %24 : tensor<3x4xf32>
  %26 = stablehlo.add %25, %23 : tensor<3x4xf32>
  %27 = stablehlo.multiply %arg0, %17 : tensor<3x4xf32>
  %28 = stablehlo.multiply %27, %arg3 : tensor<3x4xf32>
  %29 = stablehlo.reduce(%28 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<3x4xf32>, tensor<f32>) -> tensor<4xf32>
  return %26, %29 : tensor<3x4xf32>, tensor<4xf32>
}
