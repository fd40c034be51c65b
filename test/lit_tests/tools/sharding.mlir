// RUN: mps-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: module {
// CHECK-NEXT: @shardy(%arg0: tensor<4xf32> {jax.arg_info = "x"}
// CHECK-NEXT: %[[C:.*]] = stablehlo.constant dense<(1.0
// CHECK-NEXT: %[[NEG:.*]] = stablehlo.negate %arg0
// CHECK-NEXT: return %[[NEG]], %[[C]]
sdy.mesh @mesh = <["a"=1, "b"=1]>
func.func @shardy(%x: tensor<4xf32> {jax.arg_info = "x", sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>})
    -> (tensor<4xf32>, tensor<complex<f32>>) {
  %c = sdy.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
  %0 = sdy.sharding_constraint %x <@mesh, [{"b"}]> : tensor<4xf32>
  sdy.sharding_group %0 group_id=0 : tensor<4xf32>
  %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"a"}]>] out_shardings=[<@mesh, [{"a"}]>]
      manual_axes={"a"} (%local: tensor<4xf32>) {
    %2 = stablehlo.negate %local : tensor<4xf32>
    sdy.return %2 : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  %3 = sdy.reshard %1 <@mesh, [{}]> : tensor<4xf32>
  return %3, %c : tensor<4xf32>, tensor<complex<f32>>
}

// -----

// CHECK-LABEL: @gspmd(%arg0: tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT: %[[NEG:.*]] = stablehlo.negate %arg0 : tensor<4xf32>
// CHECK-NEXT: return %[[NEG]]
func.func @gspmd(%x: tensor<4xf32> {mhlo.sharding = "{replicated}"})
    -> (tensor<4xf32> {mhlo.sharding = "{maximal device=0}"}) {
  %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{devices=[1]<=[1]}"} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = stablehlo.custom_call @SPMDFullToShardShape(%0) {mhlo.sharding = "{manual}"} : (tensor<4xf32>) -> tensor<4xf32>
  %2 = stablehlo.negate %1 {mhlo.sharding = "{manual}"} : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// Nothing is divided, so one device can do what all eight would.
// CHECK: mhlo.num_partitions = 1
// CHECK-NEXT: @replicated(%arg0: tensor<4xf32>) {
module attributes {mhlo.num_partitions = 8 : i32} {
  sdy.mesh @mesh = <["data"=4, "model"=2]>
  func.func @replicated(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}) {
    return
  }
}

// -----

// This is left for --mps-partition.
// CHECK: mhlo.num_partitions = 2
// CHECK-NEXT: sdy.mesh
sdy.mesh @mesh = <["data"=2]>
func.func @tiled(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"data"}]>}) {
  return
}

// -----

func.func @split(%x: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @below {{divides an array among devices}}
  %0 = stablehlo.custom_call @SPMDFullToShardShape(%x) : (tensor<4xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
