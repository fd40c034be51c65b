// RUN: mps-opt %s --lower-to-mlx --mlx-partition --mlx-outline-layers | FileCheck %s

!m = tensor<4x4xf32>

// The gate is computed inside the first layer, and all four share it.
// CHECK-LABEL: func.func private @layer(
// CHECK-NEXT: "mlx.matmul"(%arg0, %arg1)
// CHECK-NEXT: "mlx.sin"
// CHECK-NEXT: "mlx.multiply"(%1, %arg2)
// CHECK-NEXT: "mlx.add"(%2, %arg0)
// CHECK-LABEL: @four_layers
// CHECK-NEXT: %0 = "mlx.cos"
// CHECK-NEXT: %1 = "mlx.call"(%arg0, %arg1, %0)
// CHECK-NEXT: %2 = "mlx.call"(%1, %arg2, %0)
// CHECK-NEXT: %3 = "mlx.call"(%2, %arg3, %0)
// CHECK-NEXT: %4 = "mlx.call"(%3, %arg1, %0)
// CHECK-NEXT: return %4
func.func @four_layers(%x: !m, %a: !m, %b: !m, %c: !m) -> !m {
  %0 = stablehlo.dot %x, %a : (!m, !m) -> !m
  %1 = stablehlo.sine %0 : !m
  %gate = stablehlo.cosine %x : !m
  %2 = stablehlo.multiply %1, %gate : !m
  %3 = stablehlo.add %2, %x : !m
  %4 = stablehlo.dot %3, %b : (!m, !m) -> !m
  %5 = stablehlo.sine %4 : !m
  %6 = stablehlo.multiply %5, %gate : !m
  %7 = stablehlo.add %6, %3 : !m
  %8 = stablehlo.dot %7, %c : (!m, !m) -> !m
  %9 = stablehlo.sine %8 : !m
  %10 = stablehlo.multiply %9, %gate : !m
  %11 = stablehlo.add %10, %7 : !m
  %12 = stablehlo.dot %11, %a : (!m, !m) -> !m
  %13 = stablehlo.sine %12 : !m
  %14 = stablehlo.multiply %13, %gate : !m
  %15 = stablehlo.add %14, %11 : !m
  return %15 : !m
}

// The same ops three times, but the middle ones are wired differently.
// CHECK-LABEL: @wired_differently
// CHECK-NOT: mlx.call
func.func @wired_differently(%x: !m, %a: !m) -> !m {
  %0 = stablehlo.dot %x, %a : (!m, !m) -> !m
  %1 = stablehlo.sine %0 : !m
  %2 = stablehlo.cosine %1 : !m
  %3 = stablehlo.subtract %2, %0 : !m
  %4 = stablehlo.dot %3, %a : (!m, !m) -> !m
  %5 = stablehlo.sine %4 : !m
  %6 = stablehlo.cosine %5 : !m
  %7 = stablehlo.subtract %6, %5 : !m
  %8 = stablehlo.dot %7, %a : (!m, !m) -> !m
  %9 = stablehlo.sine %8 : !m
  %10 = stablehlo.cosine %9 : !m
  %11 = stablehlo.subtract %10, %8 : !m
  return %11 : !m
}
