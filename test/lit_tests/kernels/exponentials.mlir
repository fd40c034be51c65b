// RUN: mps-opt %s --mlx-legalize=target=cpu --mlx-expose-lanes --mlx-form-kernels=generate=auto | FileCheck %s
// RUN: mps-opt %s --mlx-legalize=target=metal --mlx-expose-lanes | FileCheck %s --check-prefix=GPU

// GPU-NOT: mlx.exp

!x = tensor<256x512xf32>
!labels = tensor<256xi32>
!rows = tensor<256xf32>

// CHECK-LABEL: @softmax
// CHECK-NEXT: "mlx.kernel"(%arg0)
// CHECK-NEXT: return
func.func @softmax(%x: !x) -> !x {
  %0 = "mlx.softmax"(%x) {axis = 1 : i64} : (!x) -> !x
  return %0 : !x
}

// CHECK-LABEL: @cross_entropy
// CHECK-NOT: cross_entropy"
// CHECK: "mlx.kernel"
// CHECK-NOT: cross_entropy"
func.func @cross_entropy(%x: !x, %labels: !labels, %g: !rows) -> (!rows, !x) {
  %0 = "mlx.fast.cross_entropy"(%x, %labels) : (!x, !labels) -> !rows
  %1 = "mlx.vjp.cross_entropy"(%x, %labels, %g) : (!x, !labels, !rows) -> !x
  return %0, %1 : !rows, !x
}

!small = tensor<256x256xf32>
!row = tensor<1x131072xf32>
!half = tensor<256x512xf16>

// CHECK-LABEL: @left_to_mlx
// CHECK-COUNT-4: "mlx.softmax"
func.func @left_to_mlx(%x: !x, %s: !small, %r: !row, %h: !half) -> (!x, !small, !row, !half) {
  %0 = "mlx.softmax"(%x) {axis = 0 : i64} : (!x) -> !x
  %1 = "mlx.softmax"(%s) {axis = 1 : i64} : (!small) -> !small
  %2 = "mlx.softmax"(%r) {axis = 1 : i64} : (!row) -> !row
  %3 = "mlx.softmax"(%h) {axis = 1 : i64} : (!half) -> !half
  return %0, %1, %2, %3 : !x, !small, !row, !half
}
