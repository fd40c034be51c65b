// Each step of --lower-to-mlx is a pass of its own, whose output can be read back.
// RUN: mps-opt %s --split-input-file --mps-note-full-precision | FileCheck %s --check-prefix=PRECISION
// RUN: mps-opt %s --split-input-file --mps-static-shapes | FileCheck %s --check-prefix=STATIC
// RUN: mps-opt %s --split-input-file --mps-flatten --mps-store-narrow-types > %t
// RUN: FileCheck %s --check-prefix=STORED < %t
// RUN: mps-opt %t --split-input-file --lower-to-mlx="target=cpu channels-last=false" > %t.cpu
// RUN: FileCheck %s --check-prefix=FIRST < %t.cpu
// RUN: mps-opt %t.cpu --split-input-file --mlx-channels-last --mps-cleanup | FileCheck %s --check-prefix=LAST

// PRECISION: module attributes {mlx.full_precision}
// PRECISION-NEXT: @highest
func.func @highest(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

// PRECISION-NOT: full_precision
// PRECISION: @default
func.func @default(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

// STATIC-LABEL: @main
// STATIC-NEXT: stablehlo.reshape %arg0 : (tensor<6xf32>) -> tensor<2x3xf32>
func.func @main(%x: tensor<6xf32>) -> tensor<2x3xf32> {
  %shape = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %y = stablehlo.dynamic_reshape %x, %shape : (tensor<6xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

// STORED-LABEL: @tuple_and_token(%arg0: tensor<2xf32>, %arg1: tensor<0xi1>) -> (tensor<2xf32>, tensor<0xi1>)
// STORED-NOT: after_all
func.func @tuple_and_token(%pair: tuple<tensor<2xf32>, !stablehlo.token>) -> (tensor<2xf32>, !stablehlo.token) {
  %x = stablehlo.get_tuple_element %pair[0] : (tuple<tensor<2xf32>, !stablehlo.token>) -> tensor<2xf32>
  %before = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<2xf32>, !stablehlo.token>) -> !stablehlo.token
  %after = stablehlo.after_all %before : !stablehlo.token
  return %x, %after : tensor<2xf32>, !stablehlo.token
}

// -----

// STORED-LABEL: @float8(%arg0: tensor<2xui8>
// STORED-NEXT: "narrow.convert"(%arg0) {source = f8E4M3FN, target = f32}
// STORED-NEXT: stablehlo.exponential
// STORED-NEXT: "narrow.convert"({{.*}}) {source = f32, target = f8E4M3FN}
func.func @float8(%x: tensor<2xf8E4M3FN>) -> tensor<2xf8E4M3FN> {
  %y = stablehlo.exponential %x : tensor<2xf8E4M3FN>
  return %y : tensor<2xf8E4M3FN>
}

// -----

// FIRST-LABEL: @two_convolutions
// FIRST: mlx.conv_general
// FIRST-NEXT: mlx.transpose
// LAST-LABEL: @two_convolutions
// LAST: mlx.conv_general
// LAST-NEXT: mlx.tanh
// LAST-NEXT: mlx.conv_general
func.func @two_convolutions(%x: tensor<1x2x9xf32>, %w: tensor<2x3x2xf32>) -> tensor<1x2x5xf32> {
  %a = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, 0, i]->[b, f, 0], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x9xf32>, tensor<2x3x2xf32>) -> tensor<1x2x7xf32>
  %b = stablehlo.tanh %a : tensor<1x2x7xf32>
  %c = stablehlo.convolution(%b, %w) dim_numbers = [b, f, 0]x[o, 0, i]->[b, f, 0], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x7xf32>, tensor<2x3x2xf32>) -> tensor<1x2x5xf32>
  return %c : tensor<1x2x5xf32>
}
