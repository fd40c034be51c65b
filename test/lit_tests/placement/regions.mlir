// RUN: mps-opt %s --mps-place | FileCheck %s
// RUN: mps-opt %s --mps-place --mps-expand | FileCheck %s --check-prefix=EXPANDED

// EXPANDED-NOT: mps.host

// CHECK-LABEL: @tiny_steps
// CHECK-NEXT: "mps.host"(%arg0) {program = "{{.*}}stablehlo.while{{.*}}reason = "on a GPU each step
// CHECK-NEXT: return
func.func @tiny_steps(%x: tensor<f32>) -> tensor<f32> {
  %limit = stablehlo.constant dense<1000.0> : tensor<f32>
  %end = stablehlo.while(%y = %x) : tensor<f32> cond {
    %go = stablehlo.compare LT, %y, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.exponential %y : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  %out = stablehlo.negate %end : tensor<f32>
  return %out : tensor<f32>
}

// CHECK-LABEL: @large_steps
// CHECK-NOT: mps.host
func.func @large_steps(%x: tensor<4096x4096xf32>, %go: tensor<i1>) -> tensor<4096x4096xf32> {
  %end = stablehlo.while(%y = %x) : tensor<4096x4096xf32> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.exponential %y : tensor<4096x4096xf32>
    stablehlo.return %next : tensor<4096x4096xf32>
  }
  return %end : tensor<4096x4096xf32>
}

// CHECK-LABEL: @only_the_scalar_that_mlx_lacks
// CHECK-NEXT: "mps.host"(%arg0) {{.*}}reason = "MLX has no complex128"{{.*}} -> tensor<f64>
// CHECK-NEXT: stablehlo.broadcast_in_dim
// CHECK-NEXT: stablehlo.multiply
func.func @only_the_scalar_that_mlx_lacks(%z: tensor<complex<f64>>, %x: tensor<1000000xf64>)
    -> tensor<1000000xf64> {
  %size = stablehlo.abs %z : (tensor<complex<f64>>) -> tensor<f64>
  %wide = stablehlo.broadcast_in_dim %size, dims = [] : (tensor<f64>) -> tensor<1000000xf64>
  %out = stablehlo.multiply %wide, %x : tensor<1000000xf64>
  return %out : tensor<1000000xf64>
}
