// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-tune | FileCheck %s

!words = tensor<8x8xui32>
!groups = tensor<8x2xf32>
!dense = tensor<8x64xf32>

// CHECK-LABEL: @product
// CHECK-NEXT: "mlx.quantized_matmul"(%arg0, %arg1, %arg2, %arg2) {bits = 4 : i64, group_size = 32 : i64}
func.func @product(%x: tensor<3x64xf32>, %w: !words, %s: !groups) -> tensor<3x8xf32> {
  %0 = "mps.dequantize"(%w, %s, %s) {bits = 4, group_size = 32, dtype = f32} : (!words, !groups, !groups) -> !dense
  %1 = stablehlo.dot_general %x, %0, contracting_dims = [1] x [1] : (tensor<3x64xf32>, !dense) -> tensor<3x8xf32>
  return %1 : tensor<3x8xf32>
}

// CHECK-LABEL: @rows_shorter_than_a_group
// CHECK: mlx.dequantize
// CHECK: mlx.matmul
func.func @rows_shorter_than_a_group(%x: tensor<3x16xf32>, %w: !words, %s: !groups) -> tensor<3x32xf32> {
  %0 = "mps.dequantize"(%w, %s, %s) {bits = 4, group_size = 32, dtype = f32} : (!words, !groups, !groups) -> !dense
  %1 = stablehlo.reshape %0 : (!dense) -> tensor<32x16xf32>
  %2 = stablehlo.dot_general %x, %1, contracting_dims = [1] x [1] : (tensor<3x16xf32>, tensor<32x16xf32>) -> tensor<3x32xf32>
  return %2 : tensor<3x32xf32>
}

// CHECK-LABEL: @some_rows
// CHECK: "mlx.dequantize"{{.*}} -> tensor<2x64xf32>
func.func @some_rows(%w: !words, %s: !groups) -> tensor<2x64xf32> {
  %0 = "mps.dequantize"(%w, %s, %s) {bits = 4, group_size = 32, dtype = f32} : (!words, !groups, !groups) -> !dense
  %1 = stablehlo.slice %0 [3:5, 0:64] : (!dense) -> tensor<2x64xf32>
  return %1 : tensor<2x64xf32>
}

// CHECK-LABEL: @some_columns
// CHECK: "mlx.dequantize"{{.*}} -> tensor<8x64xf32>
func.func @some_columns(%w: !words, %s: !groups) -> tensor<8x2xf32> {
  %0 = "mps.dequantize"(%w, %s, %s) {bits = 4, group_size = 32, dtype = f32} : (!words, !groups, !groups) -> !dense
  %1 = stablehlo.slice %0 [0:8, 3:5] : (!dense) -> tensor<8x2xf32>
  return %1 : tensor<8x2xf32>
}
