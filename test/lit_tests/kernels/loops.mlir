// RUN: mps-opt %s --mlx-expose-lanes --mlx-form-kernels=generate=auto | FileCheck %s

!h = tensor<256xf32>
!rows = tensor<100x256xf32>
!flags = tensor<256xi1>

module attributes {mlx.target = "metal"} {

// CHECK-LABEL: @independent_lanes
// CHECK-NEXT: "mlx.kernel"(%arg0, %arg1) {{.*}}lanes = [array<i64: -1, 0>]
// CHECK-NEXT: return
func.func @independent_lanes(%first: !h, %xs: !rows) -> !rows {
  %0:2 = "mlx.for"(%first, %xs) ({
  ^bb0(%h: !h, %x: !h):
    %1 = "mlx.multiply"(%h, %x) : (!h, !h) -> !h
    "mlx.yield"(%1, %1) : (!h, !h) -> ()
  }) {operandSegmentSizes = array<i32: 1, 1, 0>, steps = 100} : (!h, !rows) -> (!h, !rows)
  return %0#1 : !rows
}

// CHECK-LABEL: @a_sum_that_no_step_reads
// CHECK-NEXT: "mlx.kernel"(%arg0, %arg1) {{.*}} -> tensor<100x256xf32>
// CHECK-NEXT: "mlx.sum"
func.func @a_sum_that_no_step_reads(%first: !h, %xs: !rows) -> tensor<100xf32> {
  %0:2 = "mlx.for"(%first, %xs) ({
  ^bb0(%h: !h, %x: !h):
    %1 = "mlx.multiply"(%h, %x) : (!h, !h) -> !h
    %2 = "mlx.sum"(%1) {axis = array<i64: 0>} : (!h) -> tensor<f32>
    "mlx.yield"(%1, %2) : (!h, tensor<f32>) -> ()
  }) {operandSegmentSizes = array<i32: 1, 1, 0>, steps = 100} : (!h, !rows) -> (!h, tensor<100xf32>)
  return %0#1 : tensor<100xf32>
}

// CHECK-LABEL: @a_sum_that_the_next_step_reads
// CHECK-NEXT: "mlx.for"
func.func @a_sum_that_the_next_step_reads(%first: !h, %xs: !rows) -> !h {
  %0 = "mlx.for"(%first, %xs) ({
  ^bb0(%h: !h, %x: !h):
    %1 = "mlx.sum"(%h) {axis = array<i64: 0>} : (!h) -> tensor<f32>
    %2 = "mlx.multiply"(%x, %1) : (!h, tensor<f32>) -> !h
    "mlx.yield"(%2) : (!h) -> ()
  }) {operandSegmentSizes = array<i32: 1, 1, 0>, steps = 100} : (!h, !rows) -> !h
  return %0 : !h
}

// CHECK-LABEL: @each_lane_stops
// CHECK-NEXT: "mlx.kernel"(%arg0, %arg1) {{.*}}has_open_loop = true
func.func @each_lane_stops(%first: !h, %x: !h) -> !h {
  %0 = "mlx.while"(%first) ({
  ^bb0(%h: !h):
    %1 = "mlx.less"(%h, %x) : (!h, !h) -> !flags
    %2 = "mlx.any"(%1) {axis = array<i64: 0>} : (!flags) -> tensor<i1>
    "mlx.yield"(%2) : (tensor<i1>) -> ()
  }, {
  ^bb0(%h: !h):
    %1 = "mlx.less"(%h, %x) : (!h, !h) -> !flags
    %2 = "mlx.add"(%h, %h) : (!h, !h) -> !h
    %3 = "mlx.where"(%1, %2, %h) : (!flags, !h, !h) -> !h
    "mlx.yield"(%3) : (!h) -> ()
  }) : (!h) -> !h
  return %0 : !h
}

// CHECK-LABEL: @all_go_on_until_the_last_stops
// CHECK-NEXT: "mlx.while"
func.func @all_go_on_until_the_last_stops(%first: !h, %x: !h) -> !h {
  %0 = "mlx.while"(%first) ({
  ^bb0(%h: !h):
    %1 = "mlx.less"(%h, %x) : (!h, !h) -> !flags
    %2 = "mlx.any"(%1) {axis = array<i64: 0>} : (!flags) -> tensor<i1>
    "mlx.yield"(%2) : (tensor<i1>) -> ()
  }, {
  ^bb0(%h: !h):
    %1 = "mlx.greater"(%h, %x) : (!h, !h) -> !flags
    %2 = "mlx.add"(%h, %h) : (!h, !h) -> !h
    %3 = "mlx.where"(%1, %2, %h) : (!flags, !h, !h) -> !h
    "mlx.yield"(%3) : (!h) -> ()
  }) : (!h) -> !h
  return %0 : !h
}

}
