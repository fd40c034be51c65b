// RUN: mps-opt %s --mps-fusion --mps-explain --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @gelu_by_tanh
// CHECK-NEXT: "mps.gelu"(%arg0) {approximate = true}
func.func @gelu_by_tanh(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<0.797884583> : tensor<4xf32>
  %cst_1 = stablehlo.constant dense<4.471500e-02> : tensor<4xf32>
  %cst_2 = stablehlo.constant dense<5.000000e-01> : tensor<4xf32>
  %0 = stablehlo.multiply %cst_2, %x : tensor<4xf32>
  %1 = stablehlo.multiply %cst_1, %x : tensor<4xf32>
  %2 = stablehlo.multiply %1, %x : tensor<4xf32>
  %3 = stablehlo.multiply %2, %x : tensor<4xf32>
  %4 = stablehlo.add %x, %3 : tensor<4xf32>
  %5 = stablehlo.multiply %cst_0, %4 : tensor<4xf32>
  %6 = stablehlo.tanh %5 : tensor<4xf32>
  %7 = stablehlo.add %cst, %6 : tensor<4xf32>
  %8 = stablehlo.multiply %0, %7 : tensor<4xf32>
  return %8 : tensor<4xf32>
}

// CHECK-LABEL: @gelu_by_erf
// CHECK-NEXT: "mps.gelu"(%arg0) :
func.func @gelu_by_erf(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<2.0> : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<1.0> : tensor<4xf32>
  %cst_1 = stablehlo.constant dense<0.707106769> : tensor<4xf32>
  %0 = stablehlo.multiply %x, %cst_1 : tensor<4xf32>
  %1 = chlo.erf %0 : tensor<4xf32> -> tensor<4xf32>
  %2 = stablehlo.add %cst_0, %1 : tensor<4xf32>
  %3 = stablehlo.multiply %x, %2 : tensor<4xf32>
  %4 = stablehlo.divide %3, %cst : tensor<4xf32>
  return %4 : tensor<4xf32>
}

// CHECK-LABEL: @another_cubic_term
// CHECK-NOT: mps.gelu
func.func @another_cubic_term(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<0.797884583> : tensor<4xf32>
  %cst_1 = stablehlo.constant dense<5.000000e-02> : tensor<4xf32>
  %cst_2 = stablehlo.constant dense<5.000000e-01> : tensor<4xf32>
  %0 = stablehlo.multiply %cst_2, %x : tensor<4xf32>
  %1 = stablehlo.multiply %cst_1, %x : tensor<4xf32>
  %2 = stablehlo.multiply %1, %x : tensor<4xf32>
  %3 = stablehlo.multiply %2, %x : tensor<4xf32>
  %4 = stablehlo.add %x, %3 : tensor<4xf32>
  %5 = stablehlo.multiply %cst_0, %4 : tensor<4xf32>
  %6 = stablehlo.tanh %5 : tensor<4xf32>
  %7 = stablehlo.add %cst, %6 : tensor<4xf32>
  %8 = stablehlo.multiply %0, %7 : tensor<4xf32>
  return %8 : tensor<4xf32>
}

// CHECK-LABEL: @silu
// CHECK-NEXT: "mps.silu"(%arg0)
// CHECK-NEXT: return
func.func @silu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.negate %x : tensor<4xf32>
  %1 = stablehlo.exponential %0 : tensor<4xf32>
  %2 = stablehlo.add %cst, %1 : tensor<4xf32>
  %3 = stablehlo.divide %x, %2 : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @gated_by_another_value
// CHECK-NOT: mps.silu
func.func @gated_by_another_value(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.negate %y : tensor<4xf32>
  %1 = stablehlo.exponential %0 : tensor<4xf32>
  %2 = stablehlo.add %cst, %1 : tensor<4xf32>
  %3 = stablehlo.divide %x, %2 : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @sigmoid
// CHECK-NEXT: "mps.sigmoid"(%arg0)
// CHECK-NEXT: return
func.func @sigmoid(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.negate %x : tensor<4xf32>
  %1 = stablehlo.exponential %0 : tensor<4xf32>
  %2 = stablehlo.add %cst, %1 : tensor<4xf32>
  %3 = stablehlo.divide %cst, %2 : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// CHECK-LABEL: @quotient_that_overflows
// CHECK-NOT: mps.sigmoid
func.func @quotient_that_overflows(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.exponential %x : tensor<4xf32>
  %1 = stablehlo.add %cst, %0 : tensor<4xf32>
  %2 = stablehlo.divide %0, %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @relu
// CHECK-NEXT: "mps.relu"(%arg0)
// CHECK-NEXT: return
func.func @relu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.maximum %cst, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @another_floor
// CHECK-NOT: mps.relu
func.func @another_floor(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.maximum %cst, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @softplus
// CHECK-NEXT: "mps.softplus"(%arg0)
// CHECK-NEXT: return
func.func @softplus(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.maximum %x, %cst : tensor<4xf32>
  %1 = stablehlo.abs %x : tensor<4xf32>
  %2 = stablehlo.negate %1 : tensor<4xf32>
  %3 = stablehlo.exponential %2 : tensor<4xf32>
  %4 = stablehlo.log_plus_one %3 : tensor<4xf32>
  %5 = stablehlo.add %0, %4 : tensor<4xf32>
  return %5 : tensor<4xf32>
}

// CHECK-LABEL: @softplus_that_overflows
// CHECK-NOT: mps.softplus
func.func @softplus_that_overflows(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0> : tensor<4xf32>
  %0 = stablehlo.exponential %x : tensor<4xf32>
  %1 = stablehlo.add %cst, %0 : tensor<4xf32>
  %2 = stablehlo.log %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @logaddexp
// CHECK-NEXT: "mps.logaddexp"(%arg0, %arg1)
// CHECK-NEXT: return
func.func @logaddexp(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.maximum %a, %b : tensor<4xf32>
  %1 = stablehlo.subtract %a, %b : tensor<4xf32>
  %2 = stablehlo.compare NE, %1, %1, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = stablehlo.add %a, %b : tensor<4xf32>
  %4 = stablehlo.abs %1 : tensor<4xf32>
  %5 = stablehlo.negate %4 : tensor<4xf32>
  %6 = stablehlo.exponential %5 : tensor<4xf32>
  %7 = stablehlo.log_plus_one %6 : tensor<4xf32>
  %8 = stablehlo.add %0, %7 : tensor<4xf32>
  %9 = stablehlo.select %2, %3, %8 : tensor<4xi1>, tensor<4xf32>
  return %9 : tensor<4xf32>
}

// CHECK-LABEL: @infinities_give_their_product
// CHECK-NOT: mps.logaddexp
func.func @infinities_give_their_product(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.multiply %a, %b : tensor<4xf32>
  %1 = stablehlo.subtract %a, %b : tensor<4xf32>
  %2 = stablehlo.compare NE, %1, %1, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %3 = stablehlo.maximum %a, %b : tensor<4xf32>
  %4 = stablehlo.abs %1 : tensor<4xf32>
  %5 = stablehlo.negate %4 : tensor<4xf32>
  %6 = stablehlo.exponential %5 : tensor<4xf32>
  %7 = stablehlo.log_plus_one %6 : tensor<4xf32>
  %8 = stablehlo.add %3, %7 : tensor<4xf32>
  // expected-remark @below {{logaddexp declined: two equal infinities do not give their sum}}
  %9 = stablehlo.select %2, %0, %8 : tensor<4xi1>, tensor<4xf32>
  return %9 : tensor<4xf32>
}

// CHECK-LABEL: @smallest_epsilon
// CHECK-NEXT: stablehlo.constant dense<1.0{{.*}}e-30>
// CHECK-NEXT: "mps.sigmoid"(%arg0)
// CHECK-NEXT: stablehlo.add
func.func @smallest_epsilon(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<1.0e-30> : tensor<4xf32>
  %0 = stablehlo.logistic %x : tensor<4xf32>
  %1 = stablehlo.add %0, %cst : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @magnified_tail
// CHECK-NOT: mps.gelu
func.func @magnified_tail(%x: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.5> : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<-0.707106769> : tensor<4xf32>
  %0 = stablehlo.multiply %x, %cst_0 : tensor<4xf32>
  %1 = chlo.erfc %0 : tensor<4xf32> -> tensor<4xf32>
  %2 = stablehlo.multiply %x, %cst : tensor<4xf32>
  // expected-remark @below {{gelu declined: what follows magnifies its tail}}
  %3 = stablehlo.multiply %1, %2 : tensor<4xf32>
  %4 = stablehlo.divide %cst, %3 : tensor<4xf32>
  return %4 : tensor<4xf32>
}
