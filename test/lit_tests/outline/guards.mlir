// RUN: mps-opt %s --mlx-partition --mlx-guard-compiled --mlx-guard-compiled | FileCheck %s

!v = tensor<4xf32>
!s = tensor<f32>

// CHECK-LABEL: @negative_zero
// CHECK-NEXT: "mlx.array"() {value = dense<-2147483648> : tensor<i32>}
// CHECK-NEXT: "mlx.view"
// CHECK-NEXT: "mlx.array"() {value = dense<0.000000e+00> : tensor<f32>}
// CHECK-NEXT: "mlx.clip"
func.func @negative_zero(%x: !v) -> !v {
  %low = "mlx.array"() {value = dense<-0.0> : !s} : () -> !s
  %high = "mlx.array"() {value = dense<0.0> : !s} : () -> !s
  %0 = "mlx.clip"(%x, %low, %high) : (!v, !s, !s) -> !v
  return %0 : !v
}

// The fourth result inside one kernel starts another.
// CHECK-LABEL: @five_outputs_of_one_kernel
// CHECK: %[[BARRIER:.*]] = "mlx.contiguous"(%3)
// CHECK-NEXT: "mlx.sin"(%3)
// CHECK-NEXT: return %0, %1, %2, %[[BARRIER]], %5
func.func @five_outputs_of_one_kernel(%x: !v) -> (!v, !v, !v, !v, !v) {
  %0 = "mlx.sin"(%x) : (!v) -> !v
  %1 = "mlx.sin"(%0) : (!v) -> !v
  %2 = "mlx.sin"(%1) : (!v) -> !v
  %3 = "mlx.sin"(%2) : (!v) -> !v
  %4 = "mlx.sin"(%3) : (!v) -> !v
  return %0, %1, %2, %3, %4 : !v, !v, !v, !v, !v
}

// CHECK-LABEL: @five_outputs_of_two_kernels
// CHECK-NOT: mlx.contiguous
func.func @five_outputs_of_two_kernels(%x: !v) -> (!v, !v, !v, !v, !v) {
  %0 = "mlx.sin"(%x) : (!v) -> !v
  %1 = "mlx.sin"(%0) : (!v) -> !v
  %sorted = "mlx.sort"(%1) {axis = 0} : (!v) -> !v
  %2 = "mlx.sin"(%sorted) : (!v) -> !v
  %3 = "mlx.sin"(%2) : (!v) -> !v
  %4 = "mlx.sin"(%3) : (!v) -> !v
  return %0, %1, %2, %3, %4 : !v, !v, !v, !v, !v
}

// MLX fuses nothing into `mx.depends`, so each update has its own kernel.
// CHECK-LABEL: @updates_that_one_call_waits_for
// CHECK-NOT: mlx.contiguous
func.func @updates_that_one_call_waits_for(%x: !v, %y: !v) -> (!v, !v, !v, !v, !v) {
  %0 = "mlx.sin"(%x) : (!v) -> !v
  %1 = "mlx.sin"(%0) : (!v) -> !v
  %2 = "mlx.sin"(%1) : (!v) -> !v
  %3 = "mlx.sin"(%y) : (!v) -> !v
  %4 = "mlx.sin"(%3) : (!v) -> !v
  %5 = "mlx.sin"(%4) : (!v) -> !v
  %6 = "mlx.depends"(%x, %2, %5) : (!v, !v, !v) -> !v
  return %0, %1, %3, %4, %6 : !v, !v, !v, !v, !v
}
