// Loops and branches.

def : Simplification<"invariant_carries", Canonical, "control_flow", ["while"]> {
  let summary = "A value that a loop carries unchanged is replaced by its initial value";
  let benefit = 4;
}

def : Simplification<"dead_carries", Canonical, "control_flow", ["while"]> {
  let summary = "A loop stops carrying a value that no result, test or effect depends on";
  let benefit = 3;
}

def : Simplification<"hoist_invariants", Simplify, "control_flow", ["while"]> {
  let summary = "An op that is the same in every iteration moves before the loop";
  let description = [{
    Only ops that cannot fail move, so a loop may run zero times. A result of more than `elements`
    elements moves only if it is a view.
  }];
  let benefit = 2;
  let parameter = "elements";
  let parameterDefault = 65536;
}

def : Simplification<"unroll_loop", Simplify, "control_flow", ["while"]> {
  let summary = "A small loop without effects that counts at most `steps` steps is written out";
  let parameter = "steps";
  let parameterDefault = 4;
}

def : Simplification<"constant_branch", Simplify, "control_flow", ["case", "if"]> {
  let summary = "A conditional on a constant is the branch that it takes";
  let everyOperandFrom = Hlo<["constant"]>.names;
}
