// RUN: mps-opt %s --mps-merge-reductions | FileCheck %s
// RUN: mps-opt %s --mps-merge-reductions=bucket-bytes=8 | FileCheck %s --check-prefix=APART

!T = tensor<2xf32>
module attributes {mhlo.num_replicas = 2 : i32} {
  // The user of the first result moves down behind the merged reduction.
  // CHECK-LABEL: @independent
  // CHECK: stablehlo.concatenate
  // CHECK-NEXT: stablehlo.all_reduce
  // CHECK-NOT: stablehlo.all_reduce
  // CHECK: stablehlo.negate
  // APART-NOT: stablehlo.concatenate
  func.func @independent(%x: !T, %y: !T) -> (!T, !T) {
    %0 = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (!T) -> !T
    %1 = stablehlo.negate %0 : !T
    %2 = "stablehlo.all_reduce"(%y) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (!T) -> !T
    return %1, %2 : !T, !T
  }

  // One needs the other's result, and the third is no sum.
  // CHECK-LABEL: @dependent
  // CHECK-NOT: stablehlo.concatenate
  func.func @dependent(%x: !T, %y: !T) -> (!T, !T) {
    %0 = "stablehlo.all_reduce"(%x) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (!T) -> !T
    %1 = "stablehlo.all_reduce"(%0) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (!T) -> !T
    %2 = "stablehlo.all_reduce"(%y) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (!T) -> !T
    return %1, %2 : !T, !T
  }
}
