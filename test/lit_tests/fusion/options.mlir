// RUN: mps-opt %s --mps-fusion | FileCheck %s --check-prefix=BOTH
// RUN: mps-opt %s --mps-fusion="second-stage=false tidy=false" | FileCheck %s --check-prefix=FIRST

// BOTH: mps.silu
// BOTH: mps.relu
// FIRST: mps.silu
// FIRST-NOT: mps.relu
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %gate = stablehlo.logistic %x : tensor<4xf32>
  %silu = stablehlo.multiply %gate, %x : tensor<4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>
  %relu = stablehlo.maximum %silu, %zero : tensor<4xf32>
  return %relu : tensor<4xf32>
}
