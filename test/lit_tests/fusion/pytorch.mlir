// RUN: mps-opt %s --mps-fusion --split-input-file | FileCheck %s

// CHECK-LABEL: @rows
// CHECK: "mps.layer_norm"
// CHECK-LABEL: @batch
// CHECK-NEXT: stablehlo.batch_norm_training
func.func @rows(%x: tensor<1x6x8xf32>, %s: tensor<6xf32>) -> tensor<1x6x8xf32> {
  %n:3 = "stablehlo.batch_norm_training"(%x, %s, %s) {epsilon = 1.0e-5 : f32, feature_index = 1 : i64} : (tensor<1x6x8xf32>, tensor<6xf32>, tensor<6xf32>) -> (tensor<1x6x8xf32>, tensor<6xf32>, tensor<6xf32>)
  return %n#0 : tensor<1x6x8xf32>
}
func.func @batch(%x: tensor<2x6x8xf32>, %s: tensor<6xf32>) -> tensor<2x6x8xf32> {
  %n:3 = "stablehlo.batch_norm_training"(%x, %s, %s) {epsilon = 1.0e-5 : f32, feature_index = 1 : i64} : (tensor<2x6x8xf32>, tensor<6xf32>, tensor<6xf32>) -> (tensor<2x6x8xf32>, tensor<6xf32>, tensor<6xf32>)
  return %n#0 : tensor<2x6x8xf32>
}

// -----

// CHECK-LABEL: @clamped_erf
// CHECK-NOT: stablehlo.clamp
// CHECK-LABEL: @another_quotient
// CHECK-NOT: chlo.erf
// CHECK: stablehlo.divide
func.func @clamped_erf(%x: tensor<4xf32>) -> tensor<4xf32> {
  %low = stablehlo.constant dense<-1.0> : tensor<4xf32>
  %high = stablehlo.constant dense<1.0> : tensor<4xf32>
  %erf = chlo.erf %x : tensor<4xf32> -> tensor<4xf32>
  %y = stablehlo.clamp %low, %erf, %high : tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func @another_quotient(%x: tensor<4xf32>) -> tensor<4xf32> {
  %low = stablehlo.constant dense<-4.0> : tensor<4xf32>
  %high = stablehlo.constant dense<4.0> : tensor<4xf32>
  %t = stablehlo.clamp %low, %x, %high : tensor<4xf32>
  %square = stablehlo.multiply %t, %t : tensor<4xf32>
  %under = stablehlo.add %square, %high : tensor<4xf32>
  %y = stablehlo.divide %t, %under : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @masked_rows
// CHECK-NOT: {{dot_general|addmm}}
// CHECK-LABEL: @no_attention
// CHECK: mps.addmm
func.func @masked_rows(%q: tensor<3x4xf32>, %k: tensor<4x5xf32>, %bias: tensor<3x5xf32>) -> (tensor<3xi1>, tensor<1x1x3x4xf32>) {
  %limit = stablehlo.constant dense<0xFF800000> : tensor<3x5xf32>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %dot = stablehlo.dot_general %q, %k, contracting_dims = [1] x [0] : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  %scores = stablehlo.add %dot, %bias : tensor<3x5xf32>
  %hidden = stablehlo.compare EQ, %scores, %limit : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xi1>
  %dead = stablehlo.reduce(%hidden init: %true) applies stablehlo.and across dimensions = [1] : (tensor<3x5xi1>, tensor<i1>) -> tensor<3xi1>
  %q4 = stablehlo.reshape %q : (tensor<3x4xf32>) -> tensor<1x1x3x4xf32>
  %kt = stablehlo.transpose %k, dims = [1, 0] : (tensor<4x5xf32>) -> tensor<5x4xf32>
  %k4 = stablehlo.reshape %kt : (tensor<5x4xf32>) -> tensor<1x1x5x4xf32>
  %y = "mps.fused_attention"(%q4, %k4, %k4, %bias) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>, scale = 1.0} : (tensor<1x1x3x4xf32>, tensor<1x1x5x4xf32>, tensor<1x1x5x4xf32>, tensor<3x5xf32>) -> tensor<1x1x3x4xf32>
  return %dead, %y : tensor<3xi1>, tensor<1x1x3x4xf32>
}
func.func @no_attention(%q: tensor<3x4xf32>, %k: tensor<4x5xf32>, %bias: tensor<3x5xf32>) -> tensor<3xi1> {
  %limit = stablehlo.constant dense<0xFF800000> : tensor<3x5xf32>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %dot = stablehlo.dot_general %q, %k, contracting_dims = [1] x [0] : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  %scores = stablehlo.add %dot, %bias : tensor<3x5xf32>
  %hidden = stablehlo.compare EQ, %scores, %limit : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xi1>
  %dead = stablehlo.reduce(%hidden init: %true) applies stablehlo.and across dimensions = [1] : (tensor<3x5xi1>, tensor<i1>) -> tensor<3xi1>
  return %dead : tensor<3xi1>
}
