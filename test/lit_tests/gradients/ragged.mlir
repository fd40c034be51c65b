// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @ragged(
// CHECK: "mps.ragged_matmul_gradient"
func.func @ragged(%arg0: tensor<5x3xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<2xi32>) -> (tensor<2x3x4xf32>) {
  %c = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<i32>
  %1 = "stablehlo.reduce_window"(%arg2, %0) <{base_dilations = array<i64: 1>, padding = dense<[[1, 0]]> : tensor<1x2xi64>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 2>, window_strides = array<i64: 1>}> ({
  ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
    %25 = stablehlo.add %arg3, %arg4 : tensor<i32>
    stablehlo.return %25 : tensor<i32>
  }) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %2 = stablehlo.iota dim = 1 : tensor<2x5x3xi32>
  %3 = stablehlo.subtract %1, %arg2 : tensor<2xi32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x3xi32>
  %6 = stablehlo.compare LE, %5, %2, SIGNED : (tensor<2x5x3xi32>, tensor<2x5x3xi32>) -> tensor<2x5x3xi1>
  %7 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x3xi32>
  %9 = stablehlo.compare LT, %2, %8, SIGNED : (tensor<2x5x3xi32>, tensor<2x5x3xi32>) -> tensor<2x5x3xi1>
  %10 = stablehlo.and %6, %9 : tensor<2x5x3xi1>
  %11 = stablehlo.convert %c : (tensor<i32>) -> tensor<f32>
  %12 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<5x3xf32>) -> tensor<2x5x3xf32>
  %13 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<2x5x3xf32>
  %14 = stablehlo.select %10, %12, %13 : tensor<2x5x3xi1>, tensor<2x5x3xf32>
  %15 = stablehlo.iota dim = 1 : tensor<2x5x4xi32>
  %16 = stablehlo.broadcast_in_dim %4, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x4xi32>
  %17 = stablehlo.compare LE, %16, %15, SIGNED : (tensor<2x5x4xi32>, tensor<2x5x4xi32>) -> tensor<2x5x4xi1>
  %18 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x4xi32>
  %19 = stablehlo.compare LT, %15, %18, SIGNED : (tensor<2x5x4xi32>, tensor<2x5x4xi32>) -> tensor<2x5x4xi1>
  %20 = stablehlo.and %17, %19 : tensor<2x5x4xi1>
  %21 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<5x4xf32>) -> tensor<2x5x4xf32>
  %22 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<2x5x4xf32>
  %23 = stablehlo.select %20, %21, %22 : tensor<2x5x4xi1>, tensor<2x5x4xf32>
  %24 = stablehlo.dot_general %14, %23, batching_dims = [0] x [0], contracting_dims = [1] x [1] : (tensor<2x5x3xf32>, tensor<2x5x4xf32>) -> tensor<2x3x4xf32>
  return %24 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @ragged_with_two_groupings(
// CHECK-NOT: mps.ragged_matmul_gradient
func.func @ragged_with_two_groupings(%arg0: tensor<5x3xf32>, %arg1: tensor<5x4xf32>, %arg2: tensor<2xi32>, %arg3: tensor<2xi32>) -> (tensor<2x3x4xf32>) {
  %c = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<i32>
  %1 = "stablehlo.reduce_window"(%arg2, %0) <{base_dilations = array<i64: 1>, padding = dense<[[1, 0]]> : tensor<1x2xi64>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 2>, window_strides = array<i64: 1>}> ({
  ^bb0(%arg4: tensor<i32>, %arg5: tensor<i32>):
    %29 = stablehlo.add %arg4, %arg5 : tensor<i32>
    stablehlo.return %29 : tensor<i32>
  }) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %2 = stablehlo.iota dim = 1 : tensor<2x5x3xi32>
  %3 = stablehlo.subtract %1, %arg2 : tensor<2xi32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x3xi32>
  %6 = stablehlo.compare LE, %5, %2, SIGNED : (tensor<2x5x3xi32>, tensor<2x5x3xi32>) -> tensor<2x5x3xi1>
  %7 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x3xi32>
  %9 = stablehlo.compare LT, %2, %8, SIGNED : (tensor<2x5x3xi32>, tensor<2x5x3xi32>) -> tensor<2x5x3xi1>
  %10 = stablehlo.and %6, %9 : tensor<2x5x3xi1>
  %11 = stablehlo.convert %c : (tensor<i32>) -> tensor<f32>
  %12 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2] : (tensor<5x3xf32>) -> tensor<2x5x3xf32>
  %13 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<2x5x3xf32>
  %14 = stablehlo.select %10, %12, %13 : tensor<2x5x3xi1>, tensor<2x5x3xf32>
  %15 = "stablehlo.reduce_window"(%arg3, %0) <{base_dilations = array<i64: 1>, padding = dense<[[1, 0]]> : tensor<1x2xi64>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 2>, window_strides = array<i64: 1>}> ({
  ^bb0(%arg4: tensor<i32>, %arg5: tensor<i32>):
    %29 = stablehlo.add %arg4, %arg5 : tensor<i32>
    stablehlo.return %29 : tensor<i32>
  }) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %16 = stablehlo.iota dim = 1 : tensor<2x5x4xi32>
  %17 = stablehlo.subtract %15, %arg3 : tensor<2xi32>
  %18 = stablehlo.broadcast_in_dim %17, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %19 = stablehlo.broadcast_in_dim %18, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x4xi32>
  %20 = stablehlo.compare LE, %19, %16, SIGNED : (tensor<2x5x4xi32>, tensor<2x5x4xi32>) -> tensor<2x5x4xi1>
  %21 = stablehlo.broadcast_in_dim %15, dims = [0] : (tensor<2xi32>) -> tensor<2x1x1xi32>
  %22 = stablehlo.broadcast_in_dim %21, dims = [0, 1, 2] : (tensor<2x1x1xi32>) -> tensor<2x5x4xi32>
  %23 = stablehlo.compare LT, %16, %22, SIGNED : (tensor<2x5x4xi32>, tensor<2x5x4xi32>) -> tensor<2x5x4xi1>
  %24 = stablehlo.and %20, %23 : tensor<2x5x4xi1>
  %25 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<5x4xf32>) -> tensor<2x5x4xf32>
  %26 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<2x5x4xf32>
  %27 = stablehlo.select %24, %25, %26 : tensor<2x5x4xi1>, tensor<2x5x4xf32>
  %28 = stablehlo.dot_general %14, %27, batching_dims = [0] x [0], contracting_dims = [1] x [1] : (tensor<2x5x3xf32>, tensor<2x5x4xf32>) -> tensor<2x3x4xf32>
  return %28 : tensor<2x3x4xf32>
}
