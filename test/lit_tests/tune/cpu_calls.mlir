// RUN: mps-opt %s --mlx-legalize="target=cpu" --mlx-tune | FileCheck %s
// RUN: mps-opt %s --mlx-legalize="target=metal" --mlx-tune | FileCheck %s --check-prefix=GPU

// GPU-NOT: {{mlx.partition|mlx.take|mlx.matmul|mlx.square}}

// The product of a 16-bit addmm is not rounded before the sum.
// CHECK-LABEL: @addmm
// CHECK: mlx.addmm{{.*}}bf16
// CHECK: mlx.addmm{{.*}}f32
func.func @addmm(%h: tensor<2x2xbf16>, %f: tensor<2x2xf32>) -> (tensor<2x2xbf16>, tensor<2x2xf32>) {
  %a = "mlx.addmm"(%h, %h, %h) : (tensor<2x2xbf16>, tensor<2x2xbf16>, tensor<2x2xbf16>) -> tensor<2x2xbf16>
  %b = "mlx.addmm"(%f, %f, %f) : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %a, %b : tensor<2x2xbf16>, tensor<2x2xf32>
}

// CHECK-LABEL: @gelu
// CHECK: mlx.square{{.*}}65536
// CHECK: mlx.nn.gelu{{.*}}<8xf32>
func.func @gelu(%long: tensor<65536xf32>, %short: tensor<8xf32>) -> (tensor<65536xf32>, tensor<8xf32>) {
  %a = "mlx.nn.gelu"(%long) : (tensor<65536xf32>) -> tensor<65536xf32>
  %b = "mlx.nn.gelu"(%short) : (tensor<8xf32>) -> tensor<8xf32>
  return %a, %b : tensor<65536xf32>, tensor<8xf32>
}

// CHECK-LABEL: @first_places_and_middle_places
// CHECK: mlx.partition
// CHECK: "mlx.argsort"(%arg1)
func.func @first_places_and_middle_places(%x: tensor<300xf32>, %y: tensor<300xf32>) -> (tensor<4xui32>, tensor<4xui32>) {
  %i = "mlx.argsort"(%x) {axis = 0 : i64} : (tensor<300xf32>) -> tensor<300xui32>
  %a = "mlx.getitem"(%i) {starts = array<i64: 0>, stops = array<i64: 4>, steps = array<i64: 1>} : (tensor<300xui32>) -> tensor<4xui32>
  %j = "mlx.argsort"(%y) {axis = 0 : i64} : (tensor<300xf32>) -> tensor<300xui32>
  %b = "mlx.getitem"(%j) {starts = array<i64: 1>, stops = array<i64: 5>, steps = array<i64: 1>} : (tensor<300xui32>) -> tensor<4xui32>
  return %a, %b : tensor<4xui32>, tensor<4xui32>
}

// CHECK-LABEL: @narrow_result_and_wide_result
// CHECK: "mlx.take"(%arg1, %arg2)
// CHECK: "mlx.gather_mm"({{.*}}, %arg3)
func.func @narrow_result_and_wide_result(%x: tensor<2x1x4xbf16>, %w: tensor<8x4x4xbf16>, %i: tensor<2xi32>, %j: tensor<2xi32>) -> (tensor<2x1x4xbf16>, tensor<2x1x4xf32>) {
  %a = "mlx.astype"(%x) {dtype = f32} : (tensor<2x1x4xbf16>) -> tensor<2x1x4xf32>
  %b = "mlx.astype"(%w) {dtype = f32} : (tensor<8x4x4xbf16>) -> tensor<8x4x4xf32>
  %p = "mlx.gather_mm"(%a, %b, %i) : (tensor<2x1x4xf32>, tensor<8x4x4xf32>, tensor<2xi32>) -> tensor<2x1x4xf32>
  %narrow = "mlx.astype"(%p) {dtype = bf16} : (tensor<2x1x4xf32>) -> tensor<2x1x4xbf16>
  %wide = "mlx.gather_mm"(%a, %b, %j) : (tensor<2x1x4xf32>, tensor<8x4x4xf32>, tensor<2xi32>) -> tensor<2x1x4xf32>
  return %narrow, %wide : tensor<2x1x4xbf16>, tensor<2x1x4xf32>
}

// CHECK-LABEL: @sorted_and_unsorted
// CHECK: mlx.gather_mm{{.*}} -> tensor<6x4x4xf32>
// CHECK: "mlx.gather_mm"(%arg0, %arg1, %arg2) :
func.func @sorted_and_unsorted(%x: tensor<16x1x4xf32>, %w: tensor<2x4x4xf32>, %i: tensor<16xi32>) -> (tensor<16x1x4xf32>, tensor<16x1x4xf32>) {
  %a = "mlx.gather_mm"(%x, %w, %i) {sorted_indices = true} : (tensor<16x1x4xf32>, tensor<2x4x4xf32>, tensor<16xi32>) -> tensor<16x1x4xf32>
  %b = "mlx.gather_mm"(%x, %w, %i) : (tensor<16x1x4xf32>, tensor<2x4x4xf32>, tensor<16xi32>) -> tensor<16x1x4xf32>
  return %a, %b : tensor<16x1x4xf32>, tensor<16x1x4xf32>
}
