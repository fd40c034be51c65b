// Respells what PyTorch/XLA and torch-mlir write, so that the other fusions recognise it.

def FuseBatchNormOfRows : Fuses<"batch_norm_of_rows", "pytorch", ["batch_norm_training"]> {
  let summary = "A batch norm whose features are rows is written out, and then fuses as a layer norm";
  let description = [{
    Declines a real batch norm, whose statistics run over an axis before the features too.
  }];
}

def FuseRationalErf : Fuses<"rational_erf", "pytorch", ["divide", "clamp"]> {
  let summary = "A quotient of two polynomials of a clamped x that is erf(x), as in an exact GELU";
  let description = [{
    The coefficients are read from the program. The divisor must have no root, and the quotient
    must be within eight roundings of erf, relative to its value, for every x.
  }];
  let anyOperandFrom = ["stablehlo.add", "stablehlo.fma", "stablehlo.divide", "chlo.erf"];
}

def FuseMaskedRowTest : Fuses<"masked_row_test", "pytorch", ["reduce"]> {
  let summary = "Whether a query's scores are all -inf is read from the mask, without the scores";
  let description = [{
    A query whose q or k is not finite does not count as masked. Declines float16 scores, which a
    finite mask can take to -inf, scores that are needed elsewhere, and products that are not
    those of a fused attention.
  }];
  let anyOperandFrom = ["stablehlo.compare", "stablehlo.not"];
}
