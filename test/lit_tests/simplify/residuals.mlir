// RUN: mps-opt %s --mps-simplify | FileCheck %s

// CHECK-LABEL: @constants_pass_barrier(
// CHECK: stablehlo.optimization_barrier %arg0 : tensor<8xf32>
func.func @constants_pass_barrier(%x: tensor<8xf32>) -> tensor<8xf32> {
  %table = stablehlo.iota dim = 0 : tensor<8xf32>
  %held:2 = stablehlo.optimization_barrier %x, %table : tensor<8xf32>, tensor<8xf32>
  %sum = stablehlo.add %held#0, %held#1 : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: @constants_pass_barrier_miss(
// CHECK: stablehlo.optimization_barrier %arg0, %arg1
func.func @constants_pass_barrier_miss(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %held:2 = stablehlo.optimization_barrier %x, %y : tensor<8xf32>, tensor<8xf32>
  %sum = stablehlo.add %held#0, %held#1 : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: @recompute_stacked_rows(
// CHECK: stablehlo.dynamic_update_slice
// CHECK-NOT: stablehlo.dynamic_update_slice
func.func @recompute_stacked_rows(%x: tensor<1x8xf32>) -> tensor<1x8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<5x8xf32>
  %forward:4 = stablehlo.while(%i = %zero, %h = %x, %inputs = %empty, %outputs = %empty) : tensor<i32>, tensor<1x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %y = stablehlo.tanh %h : tensor<1x8xf32>
    %a = stablehlo.dynamic_update_slice %inputs, %h, %i, %zero : (tensor<5x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<5x8xf32>
    %b = stablehlo.dynamic_update_slice %outputs, %y, %i, %zero : (tensor<5x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<5x8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %y, %a, %b : tensor<i32>, tensor<1x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>
  }
  %backward:2 = stablehlo.while(%i = %zero, %g = %x) : tensor<i32>, tensor<1x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %row = stablehlo.subtract %five, %next : tensor<i32>
    %h = stablehlo.dynamic_slice %forward#2, %row, %zero, sizes = [1, 8] : (tensor<5x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
    %y = stablehlo.dynamic_slice %forward#3, %row, %zero, sizes = [1, 8] : (tensor<5x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
    %scaled = stablehlo.multiply %g, %y : tensor<1x8xf32>
    %sum = stablehlo.add %scaled, %h : tensor<1x8xf32>
    stablehlo.return %next, %sum : tensor<i32>, tensor<1x8xf32>
  }
  return %backward#1 : tensor<1x8xf32>
}

// CHECK-LABEL: @recompute_stacked_rows_miss(
// CHECK-COUNT-2: stablehlo.dynamic_update_slice
func.func @recompute_stacked_rows_miss(%x: tensor<1x8xf32>) -> tensor<1x8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<5x8xf32>
  %forward:4 = stablehlo.while(%i = %zero, %h = %x, %inputs = %empty, %outputs = %empty) : tensor<i32>, tensor<1x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %y = stablehlo.cbrt %h : tensor<1x8xf32>
    %a = stablehlo.dynamic_update_slice %inputs, %h, %i, %zero : (tensor<5x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<5x8xf32>
    %b = stablehlo.dynamic_update_slice %outputs, %y, %i, %zero : (tensor<5x8xf32>, tensor<1x8xf32>, tensor<i32>, tensor<i32>) -> tensor<5x8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %y, %a, %b : tensor<i32>, tensor<1x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>
  }
  %backward:2 = stablehlo.while(%i = %zero, %g = %x) : tensor<i32>, tensor<1x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %row = stablehlo.subtract %five, %next : tensor<i32>
    %h = stablehlo.dynamic_slice %forward#2, %row, %zero, sizes = [1, 8] : (tensor<5x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
    %y = stablehlo.dynamic_slice %forward#3, %row, %zero, sizes = [1, 8] : (tensor<5x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
    %scaled = stablehlo.multiply %g, %y : tensor<1x8xf32>
    %sum = stablehlo.add %scaled, %h : tensor<1x8xf32>
    stablehlo.return %next, %sum : tensor<i32>, tensor<1x8xf32>
  }
  return %backward#1 : tensor<1x8xf32>
}

// CHECK-LABEL: @sign_of_exponentials(
// CHECK-NOT: stablehlo.select
// CHECK: %[[QUOTIENT:.*]] = stablehlo.divide %arg1
// CHECK-NEXT: return %[[QUOTIENT]]
func.func @sign_of_exponentials(%x: tensor<8xf32>, %g: tensor<f32>) -> tensor<f32> {
  %powers = stablehlo.exponential %x : tensor<8xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  %size = stablehlo.abs %sum : tensor<f32>
  %is_positive = stablehlo.compare GE, %sum, %zero, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %share = stablehlo.divide %g, %size : tensor<f32>
  %up = stablehlo.select %is_positive, %share, %zero : tensor<i1>, tensor<f32>
  %down = stablehlo.select %is_positive, %zero, %share : tensor<i1>, tensor<f32>
  %negated = stablehlo.negate %down : tensor<f32>
  %gradient = stablehlo.add %up, %negated : tensor<f32>
  return %gradient : tensor<f32>
}

// CHECK-LABEL: @sign_of_exponentials_miss(
// CHECK: stablehlo.select
func.func @sign_of_exponentials_miss(%x: tensor<8xf32>, %g: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  %size = stablehlo.abs %sum : tensor<f32>
  %is_positive = stablehlo.compare GE, %sum, %zero, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %share = stablehlo.divide %g, %size : tensor<f32>
  %up = stablehlo.select %is_positive, %share, %zero : tensor<i1>, tensor<f32>
  %down = stablehlo.select %is_positive, %zero, %share : tensor<i1>, tensor<f32>
  %negated = stablehlo.negate %down : tensor<f32>
  %gradient = stablehlo.add %up, %negated : tensor<f32>
  return %gradient : tensor<f32>
}
