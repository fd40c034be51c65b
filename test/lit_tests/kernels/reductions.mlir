// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-expose-lanes --mlx-form-kernels=generate=auto --mlx-print-kernels | FileCheck %s

!all = tensor<512x512x64xf32>
!x = tensor<512x64xf32>

// CHECK-LABEL: func.func private @kernel(
// CHECK-SAME: threadgroup_barrier
// CHECK-LABEL: @a_reduced_broadcast
// CHECK-NEXT: "mlx.kernel"(%arg0, %arg1) {{.*}} -> tensor<512xf32>
// CHECK-NEXT: return
func.func @a_reduced_broadcast(%x: !x, %y: !x) -> tensor<512xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (!x) -> !all
  %1 = stablehlo.broadcast_in_dim %y, dims = [1, 2] : (!x) -> !all
  %2 = stablehlo.maximum %0, %1 : !all
  %3 = stablehlo.reduce(%2 init: %zero) applies stablehlo.add across dimensions = [1, 2] : (!all, tensor<f32>) -> tensor<512xf32>
  return %3 : tensor<512xf32>
}

// One threadgroup would take long over so many terms.
// CHECK-LABEL: @to_one_number
// CHECK-NEXT: "mlx.kernel"(%arg0, %arg1) {{.*}} -> tensor<512x1x1x1xf32>
// CHECK-NEXT: "mlx.sum"
func.func @to_one_number(%x: !x, %y: !x) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (!x) -> !all
  %1 = stablehlo.broadcast_in_dim %y, dims = [1, 2] : (!x) -> !all
  %2 = stablehlo.maximum %0, %1 : !all
  %3 = stablehlo.reduce(%2 init: %zero) applies stablehlo.add across dimensions = [0, 1, 2] : (!all, tensor<f32>) -> tensor<f32>
  return %3 : tensor<f32>
}

// It would save one launch, which does not pay for a build.
// CHECK-LABEL: @too_little_to_gain
// CHECK-NOT: mlx.kernel
func.func @too_little_to_gain(%x: !x) -> tensor<512xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.multiply %x, %x : !x
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (!x, tensor<f32>) -> tensor<512xf32>
  return %1 : tensor<512xf32>
}
