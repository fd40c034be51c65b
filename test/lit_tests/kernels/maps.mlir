// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-form-kernels=generate=always | FileCheck %s

!x = tensor<64x32xf32>

// CHECK-LABEL: func.func private @kernel(
// CHECK: "mlx.transpose"
// CHECK: "mlx.pad"
// CHECK: "mlx.tanh"
// CHECK-LABEL: @movement_is_folded
// CHECK-NEXT: "mlx.kernel"(%arg0) {{.*}}function = "kernel", lanes = [array<i64: 0, 1>]
// CHECK-NEXT: return
func.func @movement_is_folded(%x: tensor<32x60xf32>) -> !x {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<32x60xf32>) -> tensor<60x32xf32>
  %1 = stablehlo.pad %0, %zero, low = [4, 0], high = [0, 0], interior = [0, 0] : (tensor<60x32xf32>, tensor<f32>) -> !x
  %2 = stablehlo.tanh %1 : !x
  return %2 : !x
}

// CHECK-LABEL: @two_results
// CHECK-NEXT: %[[BOTH:.*]]:2 = "mlx.kernel"(%arg0)
// CHECK-NEXT: return %[[BOTH]]#0, %[[BOTH]]#1
func.func @two_results(%x: !x) -> (!x, !x) {
  %0 = stablehlo.tanh %x : !x
  %1 = stablehlo.multiply %0, %x : !x
  return %0, %1 : !x, !x
}

// The product needs the first result before the second can be made.
// CHECK-LABEL: @a_product_between
// CHECK-NEXT: "mlx.kernel"
// CHECK-NEXT: "mlx.matmul"
// CHECK-NEXT: "mlx.kernel"
func.func @a_product_between(%x: !x, %w: tensor<32x32xf32>) -> !x {
  %0 = stablehlo.tanh %x : !x
  %1 = stablehlo.dot_general %0, %w, contracting_dims = [1] x [0] : (!x, tensor<32x32xf32>) -> !x
  %2 = stablehlo.multiply %0, %1 : !x
  return %2 : !x
}

// CHECK-LABEL: @complex_numbers
// CHECK-NOT: mlx.kernel
func.func @complex_numbers(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
  %0 = stablehlo.multiply %x, %x : tensor<8xcomplex<f32>>
  return %0 : tensor<8xcomplex<f32>>
}

// CHECK-LABEL: @on_the_cpu_stream
// CHECK-NOT: mlx.kernel
func.func @on_the_cpu_stream(%x: tensor<8xf64>) -> tensor<8xf64> {
  %0 = stablehlo.multiply %x, %x : tensor<8xf64>
  return %0 : tensor<8xf64>
}
