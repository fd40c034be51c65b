// Stretches of the paths from a rare op to the root of a fusion. A path may allow more than its
// fusion matches, and never less.

defvar ScalingOps = ["divide", "multiply", "negate"];
// A dot that contracts nothing is a product.
defvar FactorOps = ScalingOps # ["dot_general", "power", "rsqrt", "sqrt", "square"];
defvar SumOps = ["add", "subtract"];
defvar ReducingOps = ["dot_general", "reduce"];
defvar ArithmeticOps =
    ScalingOps # SumOps # ["fma", "power", "select", "square", "mps.softmax_gradient"];
defvar ExponentialOps = ["exp2", "exponential", "mps.softmax"];
defvar GateOps = ["erf", "erfc", "exp2", "exponential", "logistic", "tanh"];

def SoftmaxWeights : Stretch<ExponentialOps, FactorOps # ["select", "slice"], 16>;
def SoftmaxArithmetic : Stretch<ExponentialOps, ArithmeticOps, 4>;
def Dequantised : Stretch<["codes"], FactorOps # SumOps, 12>;
def ScaledSum : Stretch<ReducingOps, FactorOps, 8>;
def ShiftedLog : Stretch<["log"], ScalingOps # SumOps, 6>;
def Statistic : Stretch<ReducingOps, ScalingOps # SumOps # ["maximum", "select"], 12>;
def RootOfIt : Stretch<["power", "rsqrt", "sqrt"], FactorOps # SumOps, 12>;
def Gate : Stretch<GateOps # ["mps.sigmoid"], ArithmeticOps, 16>;
