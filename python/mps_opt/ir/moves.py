"""The StableHLO ops that only move data, named without their dialect."""

# They lay all of their operand out anew.
LAYOUT_OPS = frozenset({"broadcast_in_dim", "reshape", "transpose"})
# Every element of their result is an element of their first operand.
MOVES = LAYOUT_OPS | {"dynamic_slice", "gather", "reverse", "slice"}
# Patterns look through these.
TRANSPARENT = LAYOUT_OPS | {"convert"}
