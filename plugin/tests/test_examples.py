"""Plain `jax.jit` on this platform gives the results and the fusions of `mps_opt.jit`."""

import collections
import functools
import re

import numpy as np
import pytest
from examples.backends import backend_named
from examples.decoding import Decoder
from examples.gpt2 import model as gpt2
from examples.smollm2 import model as smollm2
from examples.train.__main__ import train
from examples.train.model import Sorter

from mps_opt import compiler


def generate(model, backend):
    decoder = Decoder(model, model.TINY, model.random_params(model.TINY), backend)
    return list(decoder.generate([1, 2, 3], 5))


def losses(backend):
    return list(train(Sorter(width=16, layers=1), backend, steps=3, batch=4))


@pytest.mark.parametrize(
    "example",
    [functools.partial(generate, gpt2), functools.partial(generate, smollm2), losses],
    ids=["gpt2", "smollm2", "train"],
)
def test_same_results_and_fusions(example, monkeypatch):
    programs, emit = [], compiler.emit
    monkeypatch.setattr(
        compiler, "emit", lambda m, **k: programs.append(emit(m, **k)) or programs[-1]
    )

    def run(backend):
        programs.clear()
        results = example(backend_named(backend))
        fused = r"mx\.fast\.\w+|nn\.\w+|mx\.(?:softmax|addmm|logsumexp)"
        return results, collections.Counter(re.findall(fused, programs[-1].source))

    (results, fusions), (expected, expected_fusions) = run("jax"), run("mlx")
    np.testing.assert_allclose(results, expected, rtol=1e-5)
    assert fusions == expected_fusions
    assert fusions
