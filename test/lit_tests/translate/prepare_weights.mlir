// RUN: mps-opt %s --mlx-prepare-weights --split-input-file | FileCheck %s

// CHECK-LABEL: func.func private @prepare(%arg0: tensor<4x4xf32>)
// CHECK-SAME: mlx.sources = array<i64: 0>
// CHECK-NEXT: "mlx.exp"(%arg0)
// CHECK: func.func @once(%arg0: tensor<4x4xf32>, %arg1: tensor<4x4xf32>, %arg2: tensor<4x4xf32> {mps.fixed})
// CHECK-NEXT: "mlx.matmul"(%arg1, %arg0)
module attributes {mlx.target = "metal"} {
  func.func @once(%x: tensor<4x4xf32>, %w: tensor<4x4xf32> {mps.fixed}) -> tensor<4x4xf32> {
    %0 = "mlx.exp"(%w) : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %1 = "mlx.matmul"(%x, %0) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    return %1 : tensor<4x4xf32>
  }
}

// -----

// CHECK-NOT: @prepare
// CHECK-LABEL: func.func @may_change
// CHECK-NEXT: "mlx.exp"
module attributes {mlx.target = "metal"} {
  func.func @may_change(%x: tensor<4x4xf32> {mps.fixed}, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
    %0 = "mlx.exp"(%w) : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %1 = "mlx.matmul"(%x, %0) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    return %1 : tensor<4x4xf32>
  }
}
