// RUN: mps-opt %s --mlx-legalize="target=metal" | FileCheck %s
// RUN: mps-opt %s --mlx-legalize="target=cpu" | FileCheck %s --check-prefix=CPU

// CHECK: mlx.target = "metal"
// CHECK: "mlx.exp"(%arg0) {mlx.stream = "cpu"}
// CHECK: "mlx.exp"(%arg1) :
// CPU-NOT: mlx.stream
func.func @main(%x: tensor<2xf64>, %y: tensor<2xf32>) -> (tensor<2xf64>, tensor<2xf32>) {
  %a = "mlx.exp"(%x) : (tensor<2xf64>) -> tensor<2xf64>
  %b = "mlx.exp"(%y) : (tensor<2xf32>) -> tensor<2xf32>
  return %a, %b : tensor<2xf64>, tensor<2xf32>
}
