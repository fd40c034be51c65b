// RUN: mps-opt %s --mlx-tune | FileCheck %s

!tokens = tensor<1x5x8xf32>
!split = tensor<5x2x4xf32>
!moved = tensor<2x5x4xf32>
!heads = tensor<1x2x5x4xf32>

// CHECK-LABEL: @into_heads
// CHECK-NEXT: "mlx.reshape"(%arg0) {shape = array<i64: 1, 5, 2, 4>}
// CHECK-NEXT: "mlx.transpose"{{.*}}array<i64: 0, 2, 1, 3>
// CHECK-NEXT: return
func.func @into_heads(%x: !tokens) -> !heads {
  %0 = "mlx.reshape"(%x) {shape = array<i64: 5, 2, 4>} : (!tokens) -> !split
  %1 = "mlx.transpose"(%0) {axes = array<i64: 1, 0, 2>} : (!split) -> !moved
  %2 = "mlx.reshape"(%1) {shape = array<i64: 1, 2, 5, 4>} : (!moved) -> !heads
  return %2 : !heads
}

// CHECK-LABEL: @out_of_heads
// CHECK-NEXT: "mlx.transpose"(%arg0) {axes = array<i64: 0, 2, 1, 3>}
// CHECK-NEXT: "mlx.reshape"
// CHECK-NEXT: return
func.func @out_of_heads(%x: !heads) -> !tokens {
  %0 = "mlx.reshape"(%x) {shape = array<i64: 2, 5, 4>} : (!heads) -> !moved
  %1 = "mlx.transpose"(%0) {axes = array<i64: 1, 0, 2>} : (!moved) -> !split
  %2 = "mlx.reshape"(%1) {shape = array<i64: 1, 5, 8>} : (!split) -> !tokens
  return %2 : !tokens
}

// CHECK-LABEL: @both_reshapes_regroup
// CHECK-NEXT: "mlx.reshape"
// CHECK-NEXT: "mlx.transpose"
// CHECK-NEXT: "mlx.reshape"
func.func @both_reshapes_regroup(%x: !tokens) -> !tokens {
  %0 = "mlx.reshape"(%x) {shape = array<i64: 5, 2, 4>} : (!tokens) -> !split
  %1 = "mlx.transpose"(%0) {axes = array<i64: 1, 0, 2>} : (!split) -> !moved
  %2 = "mlx.reshape"(%1) {shape = array<i64: 1, 5, 8>} : (!moved) -> !tokens
  return %2 : !tokens
}

// CHECK-LABEL: @copied_once
// CHECK: %[[COPY:.*]] = "mlx.reshape"{{.*}} -> tensor<5x8xf32>
// CHECK-NEXT: "mlx.reshape"(%[[COPY]])
func.func @copied_once(%x: !moved) -> (tensor<5x8xf32>, !tokens) {
  %0 = "mlx.transpose"(%x) {axes = array<i64: 1, 0, 2>} : (!moved) -> !split
  %1 = "mlx.reshape"(%0) {shape = array<i64: 5, 8>} : (!split) -> tensor<5x8xf32>
  %2 = "mlx.reshape"(%0) {shape = array<i64: 1, 5, 8>} : (!split) -> !tokens
  return %1, %2 : tensor<5x8xf32>, !tokens
}

// CHECK-LABEL: @one_of_them_is_a_view
// CHECK: %[[MOVED:.*]] = "mlx.transpose"
// CHECK-COUNT-2: "mlx.reshape"(%[[MOVED]])
func.func @one_of_them_is_a_view(%x: !moved) -> (tensor<5x8xf32>, tensor<5x2x2x2xf32>) {
  %0 = "mlx.transpose"(%x) {axes = array<i64: 1, 0, 2>} : (!moved) -> !split
  %1 = "mlx.reshape"(%0) {shape = array<i64: 5, 8>} : (!split) -> tensor<5x8xf32>
  %2 = "mlx.reshape"(%0) {shape = array<i64: 5, 2, 2, 2>} : (!split) -> tensor<5x2x2x2xf32>
  return %1, %2 : tensor<5x8xf32>, tensor<5x2x2x2xf32>
}
