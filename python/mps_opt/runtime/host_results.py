"""Brings a host region's results into MLX. Small ones of one type cross as a single array.

JAX takes 8 µs to hand over an array of any size, and a solver's state has dozens.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from jaxlib.mlir import ir

from ..dialects import hlo
from ..ir import dtypes
from ..ir.entry import set_results
from ..ir.ops import body, entry_function, terminator
from ..ir.types import TensorType
from .arrays import TO_MLX_DTYPE, to_mlx

# NumPy and MLX agree on these without a conversion.
PLAIN = dtypes.MLX_DTYPES - {dtypes.BF16}
_MOST_JOINED_ELEMENTS = 1024
# Joining fewer would cost XLA more than it saves.
_FEWEST_JOINED = 3


class Results:
    def __init__(self, types: Sequence[TensorType]) -> None:
        small = defaultdict(list)
        for position, (shape, dtype) in enumerate(types):
            if dtype in PLAIN and 0 < math.prod(shape) <= _MOST_JOINED_ELEMENTS:
                small[dtype].append(position)
        self._groups = [group for group in small.values() if len(group) >= _FEWEST_JOINED]
        joined = set(itertools.chain(*self._groups))
        self._alone = [position for position in range(len(types)) if position not in joined]
        self._dtypes = [TO_MLX_DTYPE[dtype] if dtype in PLAIN else None for _, dtype in types]
        self._shapes, self._spans = [shape for shape, _ in types], dict[int, slice]()
        for group in self._groups:
            ends = itertools.accumulate((math.prod(types[n].shape) for n in group), initial=0)
            spans = itertools.starmap(slice, itertools.pairwise(ends))
            self._spans.update(zip(group, spans, strict=True))

    def join_in(self, module: ir.Module) -> None:
        """Makes the region give the results that stay alone, and then one for each group."""
        if not self._groups:
            return
        function = entry_function(module)
        end = terminator(body(function))
        given = hlo.Tensor.operands(end)
        with ir.InsertionPoint(end):
            joined = [
                hlo.concatenate([given[n].reshape((given[n].size,)) for n in group], 0)
                for group in self._groups
            ]
        set_results(function, [x.value for x in (*(given[n] for n in self._alone), *joined)])

    def to_mlx(self, arrays: Sequence[Any]) -> list[mx.array]:
        """Takes what the region gives after `join_in`. Each result has memory of its own."""
        results: list[Any] = [None] * len(self._dtypes)
        for n, array in zip(self._alone, arrays, strict=False):
            dtype = self._dtypes[n]
            results[n] = to_mlx(array) if dtype is None else mx.array(np.asarray(array), dtype)
        for group, array in zip(self._groups, arrays[len(self._alone) :], strict=True):
            flat = np.asarray(array)
            for n in group:
                part = flat[self._spans[n]].reshape(self._shapes[n])
                results[n] = mx.array(part, self._dtypes[n])
        return results
