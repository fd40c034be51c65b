// RUN: mps-opt %s --lower-to-mlx=target=metal --mlx-run-ahead | FileCheck %s
// RUN: mps-opt %s --lower-to-mlx=target=cpu --mlx-run-ahead | FileCheck %s --check-prefix=CPU

// CHECK: %[[FIRST:.*]] = "mlx.less"(%arg0, %arg1)
// CHECK: "mlx.while"(%arg0, %{{.*}}, %arg0, %[[FIRST]])
// CPU: "mlx.while"(%arg0)
func.func @main(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %end = stablehlo.while(%y = %x) : tensor<f32> cond {
    %go = stablehlo.compare LT, %y, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.exponential %y : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %end : tensor<f32>
}
