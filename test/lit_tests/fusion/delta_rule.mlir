// RUN: mps-opt %s --mps-fusion | FileCheck %s

// CHECK-LABEL: @corrected_at_the_key
// CHECK-NOT: stablehlo.while
// CHECK: "mps.gated_delta_rule"{{.*}} -> (tensor<1x5x1x3xf32>, tensor<1x1x3x4xf32>)
// CHECK-NOT: stablehlo.while
// CHECK: return
func.func @corrected_at_the_key(%state: tensor<3x4xf32>, %k: tensor<5x4xf32>, %v: tensor<5x3xf32>) -> tensor<3x4xf32> {
  %last = func.call @scan(%state, %k, %k, %v) : (tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x4xf32>, tensor<5x3xf32>) -> tensor<3x4xf32>
  return %last : tensor<3x4xf32>
}

// CHECK-LABEL: @corrected_at_another_key
// CHECK-NOT: mps.gated_delta_rule
// CHECK: stablehlo.while
func.func @corrected_at_another_key(%state: tensor<3x4xf32>, %k: tensor<5x4xf32>, %other: tensor<5x4xf32>, %v: tensor<5x3xf32>) -> tensor<3x4xf32> {
  %last = func.call @scan(%state, %k, %other, %v) : (tensor<3x4xf32>, tensor<5x4xf32>, tensor<5x4xf32>, tensor<5x3xf32>) -> tensor<3x4xf32>
  return %last : tensor<3x4xf32>
}

// For each token, S += (v - S read) written^T.
func.func private @scan(%first: tensor<3x4xf32>, %reads: tensor<5x4xf32>, %writes: tensor<5x4xf32>, %values: tensor<5x3xf32>) -> tensor<3x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %loop:2 = stablehlo.while(%t = %zero, %state = %first) : tensor<i32>, tensor<3x4xf32>
  cond {
    %more = stablehlo.compare LT, %t, %five, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %read = stablehlo.dynamic_slice %reads, %t, %zero, sizes = [1, 4] : (tensor<5x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4xf32>
    %written = stablehlo.dynamic_slice %writes, %t, %zero, sizes = [1, 4] : (tensor<5x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4xf32>
    %v = stablehlo.dynamic_slice %values, %t, %zero, sizes = [1, 3] : (tensor<5x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x3xf32>
    %held = stablehlo.dot_general %read, %state, contracting_dims = [1] x [1] : (tensor<1x4xf32>, tensor<3x4xf32>) -> tensor<1x3xf32>
    %error = stablehlo.subtract %v, %held : tensor<1x3xf32>
    %change = stablehlo.dot_general %error, %written, contracting_dims = [0] x [0] : (tensor<1x3xf32>, tensor<1x4xf32>) -> tensor<3x4xf32>
    %next = stablehlo.add %state, %change : tensor<3x4xf32>
    %later = stablehlo.add %t, %one : tensor<i32>
    stablehlo.return %later, %next : tensor<i32>, tensor<3x4xf32>
  }
  return %loop#1 : tensor<3x4xf32>
}
