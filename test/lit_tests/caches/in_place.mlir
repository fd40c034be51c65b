// RUN: mps-opt %s --split-input-file --mps-update-in-place="target=cpu" | FileCheck %s
// RUN: mps-opt %s --split-input-file --mps-update-in-place="target=cpu" --lower-to-mlx="target=cpu" --mlx-wait-for-readers | FileCheck %s --check-prefix=WAIT

!cache = tensor<2x65536xf32>
!layer = tensor<1x65536xf32>

// CHECK-LABEL: @restacked
// CHECK: %[[FIRST:.*]] = stablehlo.dynamic_update_slice %arg0
// CHECK: %[[SECOND:.*]] = stablehlo.dynamic_update_slice %[[FIRST]]
// CHECK-NEXT: return %[[SECOND]]
// WAIT-LABEL: @restacked
// WAIT-NEXT: mlx.take_over
// WAIT: mlx.slice_update
// WAIT: mlx.wait
// WAIT-NEXT: mlx.slice_update
func.func @restacked(%cache: !cache {mps.donated}, %x: tensor<1x1xf32>, %at: tensor<i32>) -> !cache {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %a = stablehlo.slice %cache [0:1, 0:65536] : (!cache) -> !layer
  %first = stablehlo.dynamic_update_slice %a, %x, %zero, %at : (!layer, tensor<1x1xf32>, tensor<i32>, tensor<i32>) -> !layer
  %y = stablehlo.dot_general %first, %first, contracting_dims = [1] x [1] : (!layer, !layer) -> tensor<1x1xf32>
  %b = stablehlo.slice %cache [1:2, 0:65536] : (!cache) -> !layer
  %second = stablehlo.dynamic_update_slice %b, %y, %zero, %at : (!layer, tensor<1x1xf32>, tensor<i32>, tensor<i32>) -> !layer
  %new = stablehlo.concatenate %first, %second, dim = 0 : (!layer, !layer) -> !cache
  return %new : !cache
}

// -----

!cache = tensor<2x65536xf32>
!layer = tensor<1x65536xf32>

// CHECK-LABEL: @layers_swapped
// CHECK: stablehlo.concatenate
// WAIT-LABEL: @layers_swapped
// WAIT-NOT: mlx.wait
func.func @layers_swapped(%cache: !cache {mps.donated}, %x: tensor<1x1xf32>, %at: tensor<i32>) -> !cache {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %a = stablehlo.slice %cache [0:1, 0:65536] : (!cache) -> !layer
  %first = stablehlo.dynamic_update_slice %a, %x, %zero, %at : (!layer, tensor<1x1xf32>, tensor<i32>, tensor<i32>) -> !layer
  %b = stablehlo.slice %cache [1:2, 0:65536] : (!cache) -> !layer
  %new = stablehlo.concatenate %b, %first, dim = 0 : (!layer, !layer) -> !cache
  return %new : !cache
}
