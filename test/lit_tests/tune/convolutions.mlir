// RUN: mps-opt %s --lower-to-mlx=target=cpu --mlx-tune | FileCheck %s

// CHECK-LABEL: @grouped
// CHECK-NOT: mlx.conv_general
// CHECK: "mlx.matmul"
func.func @grouped(%x: tensor<1x5x4xf32>, %w: tensor<3x2x4xf32>) -> tensor<1x3x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x5x4xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}

// CHECK-LABEL: @plain
// CHECK: "mlx.conv_general"
func.func @plain(%x: tensor<1x5x4xf32>, %w: tensor<3x4x4xf32>) -> tensor<1x3x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x4xf32>, tensor<3x4x4xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}
