// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-tune | FileCheck %s

// CHECK-LABEL: @transposed_cache
// CHECK-COUNT-2: "mlx.fast.scaled_dot_product_attention"{{.*}} -> tensor<1x4x1x64xf32>
// CHECK: "mlx.concatenate"
func.func @transposed_cache(%q: tensor<2x4x1x64xf32>, %cache: tensor<2x512x4x64xf32>) -> tensor<2x4x1x64xf32> {
  %k = stablehlo.transpose %cache, dims = [0, 2, 1, 3] : (tensor<2x512x4x64xf32>) -> tensor<2x4x512x64xf32>
  %0 = "mps.fused_attention"(%q, %k, %k) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (tensor<2x4x1x64xf32>, tensor<2x4x512x64xf32>, tensor<2x4x512x64xf32>) -> tensor<2x4x1x64xf32>
  return %0 : tensor<2x4x1x64xf32>
}

// CHECK-LABEL: @heads_first
// CHECK-NOT: mlx.concatenate
func.func @heads_first(%q: tensor<2x4x1x64xf32>, %k: tensor<2x4x512x64xf32>) -> tensor<2x4x1x64xf32> {
  %0 = "mps.fused_attention"(%q, %k, %k) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (tensor<2x4x1x64xf32>, tensor<2x4x512x64xf32>, tensor<2x4x512x64xf32>) -> tensor<2x4x1x64xf32>
  return %0 : tensor<2x4x1x64xf32>
}

// CHECK-LABEL: @one_row
// CHECK-COUNT-3: "mlx.depends"
func.func @one_row(%x: tensor<1x2048xbf16>, %w: tensor<2048x2048xbf16>) -> tensor<1x2048xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<1x2048xf32>
  return %0 : tensor<1x2048xf32>
}

// CHECK-LABEL: @many_rows
// CHECK-NOT: mlx.depends
func.func @many_rows(%x: tensor<512x2048xbf16>, %w: tensor<2048x2048xbf16>) -> tensor<512x2048xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<512x2048xbf16>, tensor<2048x2048xbf16>) -> tensor<512x2048xf32>
  return %0 : tensor<512x2048xf32>
}
