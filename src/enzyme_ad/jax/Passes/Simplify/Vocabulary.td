// The ops, matchers and native calls that the simplifier's dags are written in.

let commutative = true in {
  def AddOp : HloOp<"add">;
  def AndOp : HloOp<"and">;
  def MaxOp : HloOp<"maximum">;
  def MinOp : HloOp<"minimum">;
  def MulOp : HloOp<"multiply">;
  def OrOp : HloOp<"or">;
  def XorOp : HloOp<"xor">;
}
def BitcastConvertOp : HloOp<"bitcast_convert">;
def BroadcastInDimOp : HloOp<"broadcast_in_dim", ["broadcast_dimensions"]>;
def CompareOp : HloOp<"compare", ["comparison_direction"]>;
def ConvertOp : HloOp<"convert">;
def DivOp : HloOp<"divide">;
def ExpOp : HloOp<"exponential">;
def LogOp : HloOp<"log">;
def NegOp : HloOp<"negate">;
def NotOp : HloOp<"not">;
def PowOp : HloOp<"power">;
def ReshapeOp : HloOp<"reshape">;
def ReverseOp : HloOp<"reverse", ["dimensions"]>;
def RsqrtOp : HloOp<"rsqrt">;
def SelectOp : HloOp<"select">;
def ShiftLeftOp : HloOp<"shift_left">;
def ShiftRightArithmeticOp : HloOp<"shift_right_arithmetic">;
def ShiftRightLogicalOp : HloOp<"shift_right_logical">;
def SliceOp : HloOp<"slice">;
def SqrtOp : HloOp<"sqrt">;
def SubtractOp : HloOp<"subtract">;
def TransposeOp : HloOp<"transpose", ["permutation"]>;

class Hlo<list<string> mnemonics> {
  list<string> names = !foreach(mnemonic, mnemonics, "stablehlo." # mnemonic);
}

// For the patterns that need Python: `file` has a function with the pattern's name.
class Simplification<string patternName, PatternGroup patternGroup, string file,
                     list<string> mnemonics>
    : PythonPattern<patternName, patternGroup, "stablehlo.simplify." # file # ":" # patternName,
                    Hlo<mnemonics>.names>;

defvar ElementwiseOps = [
  "abs", "add", "and", "cbrt", "ceil", "clamp", "compare", "convert", "cosine", "divide", "exp2",
  "exponential", "exponential_minus_one", "floor", "is_finite", "log", "log_plus_one", "logistic",
  "maximum", "minimum", "multiply", "negate", "not", "or", "power", "remainder",
  "round_nearest_afz", "round_nearest_even", "rsqrt", "select", "shift_left",
  "shift_right_arithmetic", "shift_right_logical", "sign", "sine", "sqrt", "subtract", "tan",
  "tanh", "xor"
];

// Tensors with one real number, integer or bool in every element.
class Splat<string function>
    : ValueMatcher<function, Hlo<["constant", "broadcast_in_dim"]>.names>;
def AnySplat : Splat<"is_splat">;
// 0, false, or a float zero of either sign.
def Zero : Splat<"is_zero">;
// 0, false or +0.
def PositiveZero : Splat<"is_positive_zero">;
// 0, false or -0, which alone leaves every number as it is when added.
def NegativeZero : Splat<"is_negative_zero">;
def One : Splat<"is_one">;
def Two : Splat<"is_two">;
// true, or an integer with every bit set.
def AllOnes : Splat<"is_all_ones">;
// The ends of the type's range, which for floats are the infinities.
def Lowest : Splat<"is_lowest">;
def Highest : Splat<"is_highest">;

def IsBool : NativeCall<"is_bool">;
def IsFloat : NativeCall<"is_float">;
// An integer or a bool.
def IsDiscrete : NativeCall<"is_discrete">;
def IsVarying : NativeCall<"is_varying">;
// A float splat whose reciprocal is a normal number.
def HasReciprocal : NativeCall<"has_reciprocal">;
def HasOneUse : NativeCall<"has_one_use">;
def SameType : NativeCall<"same_type">;
def IsIdentity : NativeCall<"is_identity">;
// (CanSkipConvert $x, $middle, $result): converting $x directly gives the same $result.
def CanSkipConvert : NativeCall<"can_skip_convert">;

def ZerosLike : NativeCall<"zeros_like">;
// (Pick $items, $indices) is [$items[i] for i in $indices].
def Pick : NativeCall<"pick">;
def Inverse : NativeCall<"inverse">;
def Opposite : NativeCall<"opposite">;
def Reciprocal : NativeCall<"reciprocal">;
