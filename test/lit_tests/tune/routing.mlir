// RUN: mps-opt %s --mlx-tune | FileCheck %s

!stack = tensor<8x4x4xf32>
!rows = tensor<32x2x1x4xf32>
!chosen = tensor<32x2xi32>

module attributes {mlx.target = "metal"} {
  // CHECK-LABEL: @block
  // CHECK: mlx.argsort
  // CHECK: %[[UP:.*]] = "mlx.gather_mm"{{.*}}sorted_indices = true
  // CHECK-NOT: mlx.take
  // CHECK: "mlx.gather_mm"{{.*}}sorted_indices = true
  // CHECK-NEXT: mlx.take
  func.func @block(%x: tensor<32x1x1x4xf32>, %w: !stack, %i: !chosen) -> !rows {
    %0 = "mlx.gather_mm"(%x, %w, %i) : (tensor<32x1x1x4xf32>, !stack, !chosen) -> !rows
    %1 = "mlx.tanh"(%0) : (!rows) -> !rows
    %2 = "mlx.gather_mm"(%1, %w, %i) : (!rows, !stack, !chosen) -> !rows
    return %2 : !rows
  }

  // CHECK-LABEL: @too_few_for_each_expert
  // CHECK-NOT: mlx.argsort
  func.func @too_few_for_each_expert(%x: !rows, %w: tensor<17x4x4xf32>, %i: !chosen) -> !rows {
    %0 = "mlx.gather_mm"(%x, %w, %i) : (!rows, tensor<17x4x4xf32>, !chosen) -> !rows
    return %0 : !rows
  }
}
