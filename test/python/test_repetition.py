"""Layers that become a loop, and pytrees that become comprehensions, keep their meaning."""

import operator
import random

import numpy as np
import pytest
from jaxlib.mlir import ir

from mps_opt.emitter.syntax import lines_of, string
from mps_opt.emitter.trees import written
from support.sources import built, call_main, emit, imported

DEPTH = 5
OPERATORS = [operator.add, operator.sub, operator.mul, operator.xor]


def random_model(seed):
    """A layer reads its predecessors, a weight, a shared value or a constant of its own."""
    rng = random.Random(seed)
    size = rng.randrange(5, 9)
    steps = [
        (rng.choice(OPERATORS), rng.randrange(-size - 3, 0), rng.random()) for _ in range(size)
    ]
    odd_layer, kept = rng.randrange(2 * DEPTH), rng.sample(range(DEPTH * size), 6)

    def model(x, shared, *weights):
        values = [x] * (size + 3)
        for layer in range(DEPTH):
            for combine, back, kind in steps:
                back = -2 if layer == odd_layer else back
                choices = [values[back]] * 3 + [weights[layer], weights[-layer], shared, layer + 2]
                values.append(combine(values[-1], choices[int(kind * len(choices))]))
        return [values[-1], *(values[-at] for at in kept), *values[2 * size :: size]]

    return model


def test_random_layers_agree_with_numpy():
    arrays = list(np.random.default_rng(0).integers(0, 2**32, (16, 3), np.uint32))
    loops = 0
    for seed in range(60):
        model = random_model(seed)
        # A GPU's limit on buffers would cut these long elementwise chains at uneven places.
        module = built(model, *arrays)
        module.operation.attributes["mlx.target"] = ir.StringAttr.get("cpu", module.context)
        source = emit(module, standalone=True).source
        loops += "in range(" in source.partition("def main")[2]
        np.testing.assert_array_equal(call_main(imported(source), *arrays), model(*arrays), source)
    assert loops > 20


def numbered(count, child, pattern="layer_{}"):
    return {key: child() for key in sorted(pattern.format(i) for i in range(count))}


@pytest.mark.parametrize(
    "make",
    [
        lambda leaf: [leaf() for _ in range(40)],
        lambda leaf: (leaf(), *[(leaf(), None, [leaf()]) for _ in range(20)], leaf()),
        lambda leaf: [[[leaf() for _ in range(9)] for _ in range(5)] for _ in range(4)],
        lambda leaf: numbered(23, lambda: {"w": leaf(), "b": leaf()}),
        lambda leaf: numbered(12, lambda: numbered(11, leaf, "expert{}")),
        lambda leaf: numbered(120, leaf, "h.{}.fc2"),
        lambda leaf: numbered(12, leaf, "{:02}"),
        lambda leaf: {3 * i: leaf() for i in range(30)},
    ],
)
@pytest.mark.parametrize("spelling", ["a[{}]", '"f32[{}, 7]"', "1e-05 * {} ** 2", "-{}"])
def test_a_written_tree_evaluates_to_itself(make, spelling):
    names = {"a": range(10_000)}
    numbers, values = iter(range(10_000)), (eval(spelling.format(n), names) for n in range(10_000))
    text = written(make(numbers.__next__), spelling.format)
    exec("\n".join(lines_of(f"tree = {text}")), names)
    assert repr(names["tree"]) == repr(make(values.__next__))
    # An f-string is not searched again, so strings shorten at one level only.
    assert len(text) < (1200 if '"' in spelling else 600)


def test_strings_that_look_like_formats_are_left_alone():
    keys = [f"{prefix}{i}" for prefix in ("{x}", "\x01", '"') for i in range(8)]
    assert eval(written(list(range(len(keys))), lambda n: string(keys[n]))) == keys
