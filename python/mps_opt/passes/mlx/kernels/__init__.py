"""Generated kernels.

`groups` decides what shares a kernel. `program` turns its body into the statements of one lane,
by the rules in `elementwise`, `movement`, `reductions` and `loops`. `schedule` shares those among
the workers of a device, and `printer` writes them as C.
"""
