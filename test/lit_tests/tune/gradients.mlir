// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-tune | FileCheck %s

!heads = tensor<1x1x16x64xf32>
!long = tensor<1x2x2048x8xf32>
!long_with_a_kernel = tensor<1x2x2048x64xf32>

// CHECK-LABEL: @gradient_of_this_call
// CHECK: %[[Y:.*]] = "mlx.fast.scaled_dot_product_attention"{{.*}}for_gradient = true
// CHECK: "mlx.vjp.attention"(%arg0, %arg0, %arg0, %arg1, %[[Y]])
func.func @gradient_of_this_call(%x: !heads, %g: !heads) -> (!heads, !heads) {
  %y = "mps.fused_attention"(%x, %x, %x) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (!heads, !heads, !heads) -> !heads
  %d:3 = "mps.attention_gradient"(%x, %x, %x, %g) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0>, scale = 1.0} : (!heads, !heads, !heads, !heads) -> (!heads, !heads, !heads)
  return %y, %d#0 : !heads, !heads
}

// CHECK-LABEL: @gradient_at_another_scale
// CHECK-NOT: for_gradient = true
// CHECK: "mlx.vjp.attention"(%arg0, %arg0, %arg0, %arg1)
func.func @gradient_at_another_scale(%x: !heads, %g: !heads) -> (!heads, !heads) {
  %y = "mps.fused_attention"(%x, %x, %x) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (!heads, !heads, !heads) -> !heads
  %d:3 = "mps.attention_gradient"(%x, %x, %x, %g) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0>, scale = 0.5} : (!heads, !heads, !heads, !heads) -> (!heads, !heads, !heads)
  return %y, %d#0 : !heads, !heads
}

// CHECK-LABEL: @long_without_a_kernel
// CHECK-COUNT-8: "mlx.fast.scaled_dot_product_attention"{{.*}} -> tensor<1x2x256x8xf32>
// CHECK-NEXT: "mlx.concatenate"
func.func @long_without_a_kernel(%x: !long) -> !long {
  %y = "mps.fused_attention"(%x, %x, %x) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (!long, !long, !long) -> !long
  return %y : !long
}

// CHECK-LABEL: @long_with_a_kernel
// CHECK-NOT: mlx.concatenate
func.func @long_with_a_kernel(%x: !long_with_a_kernel) -> !long_with_a_kernel {
  %y = "mps.fused_attention"(%x, %x, %x) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.0} : (!long_with_a_kernel, !long_with_a_kernel, !long_with_a_kernel) -> !long_with_a_kernel
  return %y : !long_with_a_kernel
}
