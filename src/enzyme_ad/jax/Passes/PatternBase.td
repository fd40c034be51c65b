#ifndef MPS_PATTERN_BASE_TD
#define MPS_PATTERN_BASE_TD

// A set of patterns that a pass applies together.
class PatternGroup<string groupName> {
  string name = groupName;
}

// Brings equal computations to one spelling. Both --mps-simplify and --mps-fusion apply it.
def Canonical : PatternGroup<"canonical">;
// Keeps every value, NaN, infinity and signed zero included.
def Simplify : PatternGroup<"simplify">;
// May change values, so it is opt-in.
def FastMath : PatternGroup<"fast_math">;
// Makes mps ops, and may change rounding.
def Fusion : PatternGroup<"fusion">;

class NamedPattern<string patternName, PatternGroup patternGroup> {
  string name = patternName;
  PatternGroup group = patternGroup;
  string summary = ?;
  string description = "";
  // Among the patterns with one root, higher benefits are tried first.
  int benefit = 1;
  // The name and default of the pattern's integer parameter, if it has one.
  string parameter = "";
  int parameterDefault = 0;
}

// Part of a path through a program: one of `firstOps`, and then at most `mostSteps` of `laterOps`.
// Reshapes, transposes, broadcasts and converts may stand anywhere, and do not count. Ops are named
// without `stablehlo.` or `chlo.`. `x * x` is a `square`, and `codes` are integers, or floats of at
// most 8 bits, that a convert or a dot reads.
class Stretch<list<string> firstOps, list<string> laterOps = [], int mostSteps = 0> {
  list<string> first = firstOps;
  list<string> later = laterOps;
  int steps = mostSteps;
}

// `function` is "module:name" under python/mps_opt/passes/. It is called on each op in `rootOps`.
class PythonPattern<string patternName, PatternGroup patternGroup, string function,
                    list<string> rootOps> : NamedPattern<patternName, patternGroup> {
  string implementation = function;
  list<string> roots = rootOps;
  // Screens that save most calls: one of these ops must define some operand, or every operand.
  list<string> anyOperandFrom = [];
  list<string> everyOperandFrom = [];
  // The pattern is tried only where such a path ends in the root. It starts at a rare op.
  list<Stretch> anchor = [];
}

//===----------------------------------------------------------------------===//
// DAG rewrites, which python/mps_opt/rewrite/dag.py matches and builds
//===----------------------------------------------------------------------===//

// An op in a dag. Its arguments are its operands and then the attributes named here.
class HloOp<string mnemonic, list<string> attributeNames = []> {
  string opName = "stablehlo." # mnemonic;
  list<string> attributes = attributeNames;
  // Whether the two operands match in either order.
  bit commutative = false;
}

// A call of a function in python/mps_opt/passes/stablehlo/simplify/natives.py. It is a constraint in a
// list of constraints, and gives a value or an attribute in a result.
class NativeCall<string function> {
  string native = function;
}

// A leaf of a source dag, which matches where `function` holds for the value that one of
// `definingOps` gives.
class ValueMatcher<string function, list<string> definingOps> : NativeCall<function> {
  list<string> producers = definingOps;
}

// A result that is one of the matched values.
def replaceWithValue;

// `$name` binds a value or an attribute, and a repeated name must match the same one.
// `(Op:$name ...)` binds the op's result, and a string matches the case of an enum.
// The outermost op of `result` has the type of the matched one; the others are inferred.
class Rule<dag source, dag result, list<dag> conditions = []> {
  dag sourceDag = source;
  dag resultDag = result;
  list<dag> constraints = conditions;
}

// A pattern that applies the first of its rules that matches.
class Pats<string patternName, PatternGroup patternGroup, list<Rule> alternatives>
    : NamedPattern<patternName, patternGroup> {
  list<Rule> rules = alternatives;
}

class Pat<string patternName, PatternGroup patternGroup, dag source, dag result,
          list<dag> conditions = []>
    : Pats<patternName, patternGroup, [Rule<source, result, conditions>]>;

#endif // MPS_PATTERN_BASE_TD
