"""Has SmolLM2 answer a question, with each layer's heads and hidden units divided over all devices.

It has three key heads, so three devices suit it best.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from .. import hub
from ..backends import Backend
from ..decoding import Decoder
from ..smollm2 import model
from ..smollm2.__main__ import reply

# A matrix is [outputs, inputs]. Dividing the outputs of one and the inputs of the next leaves
# one all-reduce for the pair.
SPECS = dict.fromkeys(("query", "key", "value", "gate", "up"), P("model"))
SPECS |= dict.fromkeys(("out", "down"), P(None, "model"))


def shardings(mesh: Mesh | AbstractMesh, params: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, _: NamedSharding(mesh, SPECS.get(path[-1].key, P())), params
    )


def divided_over(mesh: Mesh) -> Backend:
    def place(x: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(x.shape, sharding, x.__getitem__)

    return Backend(jax.jit, lambda params: jax.tree.map(place, params, shardings(mesh, params)))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.machines.decode", description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=64, help="the longest reply")
    parser.add_argument("--model", default=model.SOURCE, help="a Hugging Face name, or a folder")
    options = parser.parse_args(argv)

    mesh = Mesh(np.array(jax.devices()), ("model",))
    decoder = Decoder(model, *model.load(options.model), divided_over(mesh))
    tokenizer = hub.read_tokenizer(options.model)
    for piece in reply(decoder, tokenizer, [("user", options.question)], options.tokens):
        if jax.process_index() == 0:
            print(piece, end="", flush=True)
    if jax.process_index() == 0:
        print()


if __name__ == "__main__":
    main()
