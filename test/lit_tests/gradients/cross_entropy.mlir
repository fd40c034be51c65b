// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @cross_entropy(
// CHECK: "mps.cross_entropy_gradient"
func.func @cross_entropy(%arg0: tensor<3x5xf32>, %arg1: tensor<3xi32>, %arg2: tensor<3xf32>) -> (tensor<3x5xf32>) {
  %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %2 = stablehlo.maximum %1, %0 : tensor<3xf32>
  %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %5 = stablehlo.subtract %arg0, %4 : tensor<3x5xf32>
  %6 = stablehlo.exponential %5 : tensor<3x5xf32>
  %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %7 = stablehlo.reduce(%6 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %9 = stablehlo.broadcast_in_dim %arg1, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
  %10 = stablehlo.iota dim = 1 : tensor<1x5xi32>
  %11 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<3x1xi32>) -> tensor<3x5xi32>
  %12 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<1x5xi32>) -> tensor<3x5xi32>
  %13 = stablehlo.compare EQ, %11, %12, SIGNED : (tensor<3x5xi32>, tensor<3x5xi32>) -> tensor<3x5xi1>
  %14 = stablehlo.convert %13 : (tensor<3x5xi1>) -> tensor<3x5xf32>
  %15 = stablehlo.negate %arg2 : tensor<3xf32>
  %16 = stablehlo.broadcast_in_dim %15, dims = [0] : (tensor<3xf32>) -> tensor<3x5xf32>
  %17 = stablehlo.multiply %16, %14 : tensor<3x5xf32>
  %18 = stablehlo.negate %17 : tensor<3x5xf32>
  %19 = stablehlo.reduce(%18 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %20 = stablehlo.reshape %19 : (tensor<3xf32>) -> tensor<3x1xf32>
  %21 = stablehlo.divide %20, %8 : tensor<3x1xf32>
  %22 = stablehlo.reduce(%21 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x1xf32>, tensor<f32>) -> tensor<3xf32>
  %23 = stablehlo.broadcast_in_dim %22, dims = [0] : (tensor<3xf32>) -> tensor<3x5xf32>
  %24 = stablehlo.multiply %23, %6 : tensor<3x5xf32>
  %25 = stablehlo.add %17, %24 : tensor<3x5xf32>
  return %25 : tensor<3x5xf32>
}

// CHECK-LABEL: @cross_entropy_with_the_label_twice(
// CHECK-NOT: mps.cross_entropy_gradient
func.func @cross_entropy_with_the_label_twice(%arg0: tensor<3x5xf32>, %arg1: tensor<3xi32>, %arg2: tensor<3xf32>) -> (tensor<3x5xf32>) {
  %0 = stablehlo.broadcast_in_dim %arg2, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %1 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %3 = stablehlo.maximum %2, %1 : tensor<3xf32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %6 = stablehlo.subtract %arg0, %5 : tensor<3x5xf32>
  %7 = stablehlo.exponential %6 : tensor<3x5xf32>
  %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %8 = stablehlo.reduce(%7 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<3x5xf32>, tensor<f32>) -> tensor<3xf32>
  %9 = stablehlo.broadcast_in_dim %8, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %11 = stablehlo.divide %7, %10 : tensor<3x5xf32>
  %12 = stablehlo.broadcast_in_dim %arg1, dims = [0] : (tensor<3xi32>) -> tensor<3x1xi32>
  %13 = stablehlo.iota dim = 1 : tensor<1x5xi32>
  %14 = stablehlo.broadcast_in_dim %12, dims = [0, 1] : (tensor<3x1xi32>) -> tensor<3x5xi32>
  %15 = stablehlo.broadcast_in_dim %13, dims = [0, 1] : (tensor<1x5xi32>) -> tensor<3x5xi32>
  %16 = stablehlo.compare EQ, %14, %15, SIGNED : (tensor<3x5xi32>, tensor<3x5xi32>) -> tensor<3x5xi1>
  %17 = stablehlo.convert %16 : (tensor<3x5xi1>) -> tensor<3x5xf32>
  %cst_1 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %18 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x5xf32>
  %19 = stablehlo.multiply %18, %17 : tensor<3x5xf32>
  %20 = stablehlo.subtract %11, %19 : tensor<3x5xf32>
  %21 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x5xf32>
  %22 = stablehlo.multiply %21, %20 : tensor<3x5xf32>
  return %22 : tensor<3x5xf32>
}
