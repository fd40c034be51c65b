// RUN: mps-opt %s --lower-to-mlx --mlx-partition | FileCheck %s

!v = tensor<4xf32>
!i = tensor<i32>

// CHECK-LABEL: func.func @straight
// CHECK-SAME: mlx.compile
func.func @straight(%x: !v) -> !v {
  %0 = stablehlo.sine %x : !v
  %1 = stablehlo.add %0, %x : !v
  return %1 : !v
}

// A short counted loop is traced with everything around it.
// CHECK-LABEL: func.func @short_loop
// CHECK-SAME: mlx.compile
// CHECK: "mlx.for"
// CHECK-NOT: mlx.call
// CHECK-NOT: evaluate_every
func.func @short_loop(%x: !v) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %one = stablehlo.constant dense<1> : !i
  %end = stablehlo.constant dense<8> : !i
  %0:2 = stablehlo.while(%i = %zero, %y = %x) : !i, !v cond {
    %more = stablehlo.compare LT, %i, %end : (!i, !i) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : !i
    %s = stablehlo.sine %y : !v
    %z = stablehlo.add %s, %x : !v
    stablehlo.return %next, %z : !i, !v
  }
  return %0#1 : !v
}

// CHECK-LABEL: func.func private @loop_step
// CHECK-SAME: mlx.compile
// CHECK-NEXT: "mlx.sin"(%arg0)
// CHECK-LABEL: func.func @long_loop
// CHECK-NOT: mlx.compile
// CHECK: "mlx.for"
// CHECK: "mlx.call"{{.*}} {function = "loop_step"}
// CHECK: mlx.evaluate_every = 64
func.func @long_loop(%x: !v) -> !v {
  %zero = stablehlo.constant dense<0> : !i
  %one = stablehlo.constant dense<1> : !i
  %end = stablehlo.constant dense<1000> : !i
  %0:2 = stablehlo.while(%i = %zero, %y = %x) : !i, !v cond {
    %more = stablehlo.compare LT, %i, %end : (!i, !i) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : !i
    %s = stablehlo.sine %y : !v
    %z = stablehlo.add %s, %x : !v
    stablehlo.return %next, %z : !i, !v
  }
  return %0#1 : !v
}

// Constants are copied, not passed, and one op alone is not worth a function.
// CHECK-LABEL: func.func private @part(%arg0: tensor<4xf32>)
// CHECK-SAME: mlx.compile
// CHECK: "mlx.array"
// CHECK-LABEL: func.func @around_a_loop
// CHECK-NOT: mlx.compile
// CHECK-NEXT: "mlx.call"(%arg0) {function = "part"}
// CHECK-NEXT: "mlx.while"
// CHECK-NOT: mlx.call
// CHECK: return
func.func @around_a_loop(%x: !v, %start: tensor<f32>, %limit: tensor<f32>) -> (!v, tensor<f32>) {
  %two = stablehlo.constant dense<2.0> : !v
  %0 = stablehlo.sine %x : !v
  %1 = stablehlo.multiply %0, %two : !v
  %2 = stablehlo.while(%y = %start) : tensor<f32> cond {
    %more = stablehlo.compare LT, %y, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %z = stablehlo.add %y, %y : tensor<f32>
    stablehlo.return %z : tensor<f32>
  }
  return %1, %2 : !v, tensor<f32>
}
