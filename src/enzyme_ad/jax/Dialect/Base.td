// What the mps and mlx dialects share: tensor constraints, attributes and the op base class.

#ifndef MPS_DIALECT_BASE_TD
#define MPS_DIALECT_BASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class ElementKind<string kindName, list<Type> kindTypes> {
  string name = kindName;
  list<Type> types = kindTypes;
}

def BoolKind : ElementKind<"bool", [I1]>;
def IntKind : ElementKind<"int", [I8, I16, I32, I64]>;
def UIntKind : ElementKind<"uint", [UI8, UI16, UI32, UI64]>;
def FloatKind : ElementKind<"float", [F16, BF16, F32, F64]>;
def ComplexKind : ElementKind<"complex", [Complex<F32>]>;
// The types that MLX lacks, which only pass to and from the host.
def OtherKind : ElementKind<"other", [Complex<F64>, F8E4M3FN, F8E5M2]>;

class TensorOfKinds<list<ElementKind> kinds>
    : StaticShapeTensorOf<!listflatten(!foreach(kind, kinds, kind.types))> {
  list<string> elementKinds = !foreach(kind, kinds, kind.name);
  let summary = "tensor of " # !interleave(elementKinds, " or ");
}

def AnyArray : TensorOfKinds<[BoolKind, IntKind, UIntKind, FloatKind, ComplexKind]>;
def BoolArray : TensorOfKinds<[BoolKind]>;
def IntegerArray : TensorOfKinds<[IntKind, UIntKind]>;
def BitsArray : TensorOfKinds<[BoolKind, IntKind, UIntKind]>;
def FloatArray : TensorOfKinds<[FloatKind]>;
def ComplexArray : TensorOfKinds<[ComplexKind]>;
def InexactArray : TensorOfKinds<[FloatKind, ComplexKind]>;
def RealArray : TensorOfKinds<[BoolKind, IntKind, UIntKind, FloatKind]>;
def NumberArray : TensorOfKinds<[IntKind, UIntKind, FloatKind, ComplexKind]>;
def MaskArray : TensorOfKinds<[BoolKind, FloatKind]>;
def HostArray : TensorOfKinds<[BoolKind, IntKind, UIntKind, FloatKind, ComplexKind, OtherKind]>;

def IntListsAttr : TypedArrayAttrBase<DenseI64ArrayAttr, "lists of integers">;

// A string attribute with a closed set of values.
class OneOf<list<string> values> : StringBasedAttr<
    Or<!foreach(value, values,
                CPred<"::llvm::cast<::mlir::StringAttr>($_self).getValue() == \"" # value # "\"">)>,
    "one of " # !interleave(values, ", ")> {
  list<string> choices = values;
}

defvar PackingMode = DefaultValuedStrAttr<OneOf<["affine", "mxfp4", "mxfp8", "nvfp4"]>, "affine">;

// `rule` names a function in python/mps_opt/dialects/rules/. It checks shapes and attributes
// and gives the result types, for the builder and the verifier alike.
class RuledOp<Dialect dialect, string mnemonic, string rule, list<Trait> traits>
    : Op<dialect, mnemonic, traits> {
  string typeRule = rule;
}

#endif // MPS_DIALECT_BASE_TD
