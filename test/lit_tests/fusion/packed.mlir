// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @microscaled
// CHECK: "mps.dequantize"{{.*}}group_size = 32 : i64, mode = "mxfp4"
func.func @microscaled(%x: tensor<3x32xf32>, %codes: tensor<8x32xf4E2M1FN>, %scales: tensor<8xf8E8M0FNU>) -> tensor<3x8xf32> {
  %0 = stablehlo.convert %codes : (tensor<8x32xf4E2M1FN>) -> tensor<8x32xf32>
  %1 = stablehlo.convert %scales : (tensor<8xf8E8M0FNU>) -> tensor<8xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<8xf32>) -> tensor<8x32xf32>
  %3 = stablehlo.multiply %0, %2 : tensor<8x32xf32>
  %4 = stablehlo.dot_general %x, %3, contracting_dims = [1] x [1] : (tensor<3x32xf32>, tensor<8x32xf32>) -> tensor<3x8xf32>
  return %4 : tensor<3x8xf32>
}

// CHECK-LABEL: @scales_of_no_mode
// CHECK-NOT: mps.dequantize
func.func @scales_of_no_mode(%x: tensor<3x32xf32>, %codes: tensor<8x32xf4E2M1FN>, %scales: tensor<8xf8E5M2>) -> tensor<3x8xf32> {
  %0 = stablehlo.convert %codes : (tensor<8x32xf4E2M1FN>) -> tensor<8x32xf32>
  %1 = stablehlo.convert %scales : (tensor<8xf8E5M2>) -> tensor<8xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<8xf32>) -> tensor<8x32xf32>
  %3 = stablehlo.multiply %0, %2 : tensor<8x32xf32>
  %4 = stablehlo.dot_general %x, %3, contracting_dims = [1] x [1] : (tensor<3x32xf32>, tensor<8x32xf32>) -> tensor<3x8xf32>
  return %4 : tensor<3x8xf32>
}
