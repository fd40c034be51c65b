// RUN: mps-opt %s --split-input-file --mlx-call-layers | FileCheck %s

!x = tensor<3x4xbf16>
!w = tensor<4x4xbf16>
!y = tensor<3x4xf32>
!v = tensor<4x4xf32>

// A 16-bit layer widens, and its residual is added apart. A float32 layer has no need to.
// CHECK-LABEL: @main
// CHECK-NEXT: %0 = "mlx.layer"(%arg2, %arg0) {{.*}}widens = true}
// CHECK-NEXT: "mlx.add"(%0, %arg2)
// CHECK-NEXT: "mlx.layer"(%arg3, %arg1) {dtype = f32, features = 4 : i64, kind = "linear"}
module attributes {mlx.target = "cpu"} {
  func.func @main(%w: !w {mps.fixed, mlx.layer = "linear"}, %v: !v {mps.fixed, mlx.layer = "linear"},
                  %x: !x, %y: !y) -> (!x, !y) {
    %0 = "mlx.addmm"(%x, %x, %w) : (!x, !x, !w) -> !x
    %1 = "mlx.matmul"(%y, %v) : (!y, !v) -> !y
    return %0, %1 : !x, !y
  }
}

// -----

!x = tensor<3x64xbf16>
!wide = tensor<3x64xf32>
!w = tensor<4x8xui32>
!s = tensor<4x1xbf16>

// A packed layer takes over the casts around it, unless its float32 result is read.
// CHECK-LABEL: @main
// CHECK-DAG: "mlx.layer"(%arg6, %arg0) {dtype = bf16, {{.*}}widens = true}
// CHECK-DAG: "mlx.layer"(%{{[0-9]+}}, %arg3) {dtype = f32, {{.*}}widens = true}
module attributes {mlx.target = "cpu"} {
  func.func @main(%w: !w {mps.fixed, mlx.layer = "linear"}, %s: !s {mps.fixed}, %b: !s {mps.fixed},
                  %v: !w {mps.fixed, mlx.layer = "linear"}, %t: !s {mps.fixed}, %c: !s {mps.fixed},
                  %x: !x) -> (tensor<3x4xbf16>, tensor<3x4xbf16>, tensor<3x4xf32>) {
    %0 = "mlx.astype"(%x) {dtype = f32} : (!x) -> !wide
    %1 = "mlx.quantized_matmul"(%0, %w, %s, %b) {group_size = 64, bits = 4} : (!wide, !w, !s, !s) -> tensor<3x4xf32>
    %2 = "mlx.astype"(%1) {dtype = bf16} : (tensor<3x4xf32>) -> tensor<3x4xbf16>
    %3 = "mlx.quantized_matmul"(%0, %v, %t, %c) {group_size = 64, bits = 4} : (!wide, !w, !s, !s) -> tensor<3x4xf32>
    %4 = "mlx.astype"(%3) {dtype = bf16} : (tensor<3x4xf32>) -> tensor<3x4xbf16>
    return %2, %4, %3 : tensor<3x4xbf16>, tensor<3x4xbf16>, tensor<3x4xf32>
  }
}

// -----

// A GPU's kernels are fast as they are.
// CHECK-LABEL: @main
// CHECK-NEXT: "mlx.layer"(%arg1, %arg0) {dtype = bf16, features = 4 : i64, kind = "linear"}
module attributes {mlx.target = "metal"} {
  func.func @main(%w: tensor<4x4xbf16> {mps.fixed, mlx.layer = "linear"}, %x: tensor<3x4xbf16>) -> tensor<3x4xbf16> {
    %0 = "mlx.matmul"(%x, %w) : (tensor<3x4xbf16>, tensor<4x4xbf16>) -> tensor<3x4xbf16>
    return %0 : tensor<3x4xbf16>
  }
}
