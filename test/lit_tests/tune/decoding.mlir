// RUN: mps-opt %s --mlx-tune | FileCheck %s

module attributes {mlx.target = "metal"} {
  // CHECK-LABEL: @one_position
  // CHECK: "mlx.put_along_axis"(%arg0, %{{.*}}, %arg1) {axis = 1 : i64}
  func.func @one_position(%x: tensor<2x8x4xf32>, %y: tensor<2x1x4xf32>, %at: tensor<1xi32>) -> tensor<2x8x4xf32> {
    %0 = "mlx.slice_update"(%x, %y, %at) {axes = array<i64: 1>} : (tensor<2x8x4xf32>, tensor<2x1x4xf32>, tensor<1xi32>) -> tensor<2x8x4xf32>
    return %0 : tensor<2x8x4xf32>
  }

  // CHECK-LABEL: @one_row_of_the_batch
  // CHECK-NEXT: mlx.slice_update
  func.func @one_row_of_the_batch(%x: tensor<2x8x4xf32>, %y: tensor<1x1x4xf32>, %at: tensor<1xi32>) -> tensor<2x8x4xf32> {
    %0 = "mlx.slice_update"(%x, %y, %at) {axes = array<i64: 1>} : (tensor<2x8x4xf32>, tensor<1x1x4xf32>, tensor<1xi32>) -> tensor<2x8x4xf32>
    return %0 : tensor<2x8x4xf32>
  }

  // CHECK-LABEL: @bounds
  // CHECK-NEXT: %0 = "mlx.minimum"(%arg1, %arg0)
  // CHECK-NEXT: %1 = "mlx.minimum"(%0, %arg2)
  // CHECK-NEXT: return %1
  func.func @bounds(%at: tensor<i32>, %last: tensor<i32>, %other: tensor<i32>) -> tensor<i32> {
    %0 = "mlx.minimum"(%last, %at) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %1 = "mlx.minimum"(%0, %last) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %2 = "mlx.minimum"(%1, %other) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    return %2 : tensor<i32>
  }

  // CHECK-LABEL: @rounded_back
  // CHECK-NEXT: "mlx.fast.rope"(%arg0, %arg1)
  // CHECK-NEXT: return
  func.func @rounded_back(%x: tensor<1x1x3x8xbf16>, %at: tensor<i32>) -> tensor<1x1x3x8xbf16> {
    %0 = "mlx.astype"(%x) {dtype = f32} : (tensor<1x1x3x8xbf16>) -> tensor<1x1x3x8xf32>
    %1 = "mlx.fast.rope"(%0, %at) {base = 1.0e4, dims = 8, scale = 1.0, traditional = false} : (tensor<1x1x3x8xf32>, tensor<i32>) -> tensor<1x1x3x8xf32>
    %2 = "mlx.astype"(%1) {dtype = bf16} : (tensor<1x1x3x8xf32>) -> tensor<1x1x3x8xbf16>
    return %2 : tensor<1x1x3x8xbf16>
  }

  // CHECK-LABEL: @rounded_to_another_type
  // CHECK-NEXT: mlx.astype
  func.func @rounded_to_another_type(%x: tensor<1x1x3x8xbf16>, %at: tensor<i32>) -> tensor<1x1x3x8xf16> {
    %0 = "mlx.astype"(%x) {dtype = f32} : (tensor<1x1x3x8xbf16>) -> tensor<1x1x3x8xf32>
    %1 = "mlx.fast.rope"(%0, %at) {base = 1.0e4, dims = 8, scale = 1.0, traditional = false} : (tensor<1x1x3x8xf32>, tensor<i32>) -> tensor<1x1x3x8xf32>
    %2 = "mlx.astype"(%1) {dtype = f16} : (tensor<1x1x3x8xf32>) -> tensor<1x1x3x8xf16>
    return %2 : tensor<1x1x3x8xf16>
  }
}
