// RUN: mps-opt %s --mlx-call-layers | FileCheck %s

!x = tensor<3x4xf32>
!w = tensor<4x4xf32>
!b = tensor<4xf32>

// The first layer adds its own bias, and the second gets a residual. The third matrix has no mark.
// CHECK-LABEL: @main
// CHECK-NEXT: %0 = "mlx.layer"(%arg4, %arg0) {dtype = f32, features = 4 : i64, kind = "linear"}
// CHECK-NEXT: %1 = "mlx.layer"(%0, %arg2, %arg4)
// CHECK-NEXT: "mlx.matmul"(%1, %arg3)
module attributes {mlx.target = "metal"} {
  func.func @main(%w: !w {mps.fixed, mlx.layer = "linear"}, %b: !b {mps.fixed, mlx.layer = "bias"},
                  %v: !w {mps.fixed, mlx.layer = "linear"}, %u: !w {mps.fixed}, %x: !x) -> !x {
    %0 = "mlx.addmm"(%b, %x, %w) : (!b, !x, !w) -> !x
    %1 = "mlx.addmm"(%x, %0, %v) : (!x, !x, !w) -> !x
    %2 = "mlx.matmul"(%1, %u) : (!x, !w) -> !x
    return %2 : !x
  }
}
