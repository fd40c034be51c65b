"""A JAX program as a flat list of primitives, which can be run again in other ways."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")
_MOVES = "broadcast_in_dim concatenate dynamic_slice gather iota reshape rev slice split squeeze"
MOVES = frozenset([*_MOVES.split(), "copy", "pad", "stack", "stop_gradient", "tile", "transpose"])


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


class Step(NamedTuple):
    primitive: object
    params: dict
    inputs: list[int]
    outputs: list[int]
    shape: tuple
    dtype: np.dtype

    @property
    def name(self):
        return self.primitive.name

    def bind(self, operands, **changed):
        results = self.primitive.bind(*operands, **self.params | changed)
        return results if self.primitive.multiple_results else [results]


class Steps:
    """Values are numbered. `values` holds the arguments and the constants, and None for others."""

    def __init__(self, closed, arrays):
        self.steps, self.values, self.arguments = [], list(arrays), len(arrays)
        self.results = self._add(closed, range(len(arrays)))

    @classmethod
    def of(cls, function, arrays):
        return cls(jax.make_jaxpr(function)(*arrays), arrays)

    def _new(self, value=None):
        self.values.append(value)
        return len(self.values) - 1

    def _add(self, closed, arguments):
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        numbers = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, constant in zip(jaxpr.constvars, constants, strict=True):
            numbers[variable] = self._new(np.asarray(constant, variable.aval.dtype))

        def read(x):
            is_literal = isinstance(x, Literal)
            return self._new(np.asarray(x.val, x.aval.dtype)) if is_literal else numbers[x]

        for equation in jaxpr.eqns:
            inputs, params = list(map(read, equation.invars)), equation.params
            if equation.primitive.name in _CALLS:
                outputs = self._add(params.get("jaxpr") or params["call_jaxpr"], inputs)
            else:
                outputs, result = [self._new() for _ in equation.outvars], equation.outvars[0].aval
                step = Step(equation.primitive, params, inputs, outputs, result.shape, result.dtype)
                self.steps.append(step)
            numbers.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def run(self, apply, arguments=()):
        """`apply(position, step, operands)` gives the results of each step."""
        values = [*arguments, *self.values[len(arguments) :]]
        for position, step in enumerate(self.steps):
            results = apply(position, step, [values[number] for number in step.inputs])
            for number, result in zip(step.outputs, results, strict=True):
                values[number] = result
        return [values[number] for number in self.results]

    def leading_to(self, *names):
        """The positions of the steps from which the operands of these primitives are computed."""
        needed, found = set(), set()
        for position, step in reversed(list(enumerate(self.steps))):
            if not needed.isdisjoint(step.outputs):
                found.add(position)
            if position in found or step.name in names:
                needed.update(step.inputs)
        return found
