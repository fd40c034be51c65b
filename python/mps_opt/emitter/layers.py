"""Writes consecutive calls of one function as a loop."""

from collections.abc import Callable, Mapping, Sequence

from jaxlib.mlir import ir

from .scope import Expression, Scope, Variable, use_count
from .series import Series
from .syntax import Code


def carried_results(calls: Sequence[ir.OpView]) -> dict[int, int] | None:
    """For each operand that is a result of the previous call, which result.

    None if the calls use each other's results in any other way.
    """
    members = set(calls)
    carried: dict[int, int] = {}
    for number, column in enumerate(zip(*(call.operands for call in calls), strict=True)):
        if not any(value.owner in members for value in column):
            continue
        if not all(value.owner == call for value, call in zip(column[1:], calls, strict=False)):
            return None
        results = {value.result_number for value in column[1:]}
        if len(results) > 1 or not results.isdisjoint(carried.values()):
            return None
        carried[number] = results.pop()
    return carried


def write_loop(
    scope: Scope,
    function: str,
    calls: Sequence[ir.OpView],
    passed: Mapping[int, Callable[[str], str]],
    carried: dict[int, int],
    names: Sequence[str],
) -> None:
    """`passed` spells the operands that the function takes. `names` are those of its results."""
    operands = list(zip(*(call.operands for call in calls), strict=True))
    results = list(zip(*(call.results for call in calls), strict=True))
    state = {result: scope.carry(operands[number][0]) for number, result in carried.items()}
    targets = [state.get(n) or scope.new_name(name) for n, name in enumerate(names)]
    # How often each result is read after the loop. The last of a carried one has a variable.
    reads = [[use_count(value) - (n in state) for value in c[:-1]] for n, c in enumerate(results)]
    lists = {n: scope.new_name(f"all_{name}") for n, name in enumerate(targets) if any(reads[n])}
    if lists:
        scope.write(f"{', '.join(lists.values())} = {', '.join(['[]'] * len(lists))}")
    series, arguments = Series(len(calls), "i", "j"), []
    for number, spell in passed.items():
        if number in carried:
            arguments.append(state[carried[number]])
        else:
            codes = list(map(spell, scope.read(operands[number])))
            arguments.append(series.template(codes) or series.pick(codes))
    with scope.indented(f"for {series.header()}"):
        call = f"{function}({', '.join(arguments)})"
        scope.write(f"{', '.join(targets)} = {call}" if targets else call)
        for n, name in lists.items():
            scope.write(f"{name}.append({targets[n]})")
    for n, column in enumerate(results):
        if n in lists:
            listed = column[:-1] if n in state else column
            count = sum(reads[n]) + (0 if n in state else use_count(column[-1]))
            variable = Variable(lists[n], count, scope.depth)
            for index, value in enumerate(listed):
                scope.terms[value] = Expression(Code(f"{lists[n]}[{index}]"), (variable,))
        if n in state or n not in lists:
            scope.bind(column[-1], targets[n])
