// RUN: mps-opt %s --split-input-file --mps-partition --verify-diagnostics | FileCheck %s

// CHECK: mhlo.num_replicas = 4
// CHECK: @main(%arg0: tensor<2xf32> {mps.tiles = dense<{{.*}}0], [1], [0], [1]]> : tensor<4x1xi64>}) -> tensor<2xf32>
// CHECK-NEXT: "stablehlo.all_reduce"(%arg0) <{replica_groups = dense<{{.*}}0, 1], [2, 3]]>
// CHECK-NOT: sdy
module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["a"=2, "b"=2]>
  func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"b"}]>}) -> tensor<2xf32> {
    %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"b"}]>] out_shardings=[<@mesh, [{}]>]
        manual_axes={"a", "b"} (%part: tensor<2xf32>) {
      %1 = "stablehlo.all_reduce"(%part) <{replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>,
          channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, use_global_device_ids}> ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }) : (tensor<2xf32>) -> tensor<2xf32>
      sdy.return %1 : tensor<2xf32>
    } : (tensor<4xf32>) -> tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}

// -----

// A module of replicas is one process's program already. It has only one partition.
// CHECK: mhlo.num_replicas = 2
// CHECK: %[[RANK:.*]] = stablehlo.replica_id
// CHECK: %[[ZERO:.*]] = stablehlo.constant dense<0>
// CHECK: return %[[RANK]], %[[ZERO]]
module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @main() -> (tensor<ui32>, tensor<ui32>) {
    %0 = stablehlo.replica_id : tensor<ui32>
    %1 = stablehlo.partition_id : tensor<ui32>
    return %0, %1 : tensor<ui32>, tensor<ui32>
  }
}

// -----

// expected-error @below {{laid out for 2 devices without a Shardy mesh}}
module {
  func.func @tiled(%x: tensor<4xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}) {
    return
  }
}

// -----

// expected-error @below {{a mesh has 2 devices, and the module 4}}
module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["a"=2]>
  func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>}) {
    return
  }
}

// -----

module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    // expected-error @below {{names a device beyond the module's 2}}
    %0 = "stablehlo.collective_permute"(%x) <{source_target_pairs = dense<[[0, 2]]> : tensor<1x2xi64>}>
        : (tensor<2xf32>) -> tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}
