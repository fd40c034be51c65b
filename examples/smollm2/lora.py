"""Teaches an export of SmolLM2 one answer with LoRA. Needs MLX and tokenizers."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx import nn, optimizers
from mlx.utils import tree_flatten

from .conversation import END_OF_TURN, chat_prompt, read_tokenizer
from .run_export import load

RANK, STRENGTH, ADAPTED_LAYERS = 8, 20.0, 4


class LowRank(nn.Module):
    """A frozen layer, packed or not, plus a trainable product of two thin matrices."""

    def __init__(self, base: nn.Module) -> None:
        super().__init__()
        outputs, inputs = base.weight.shape
        if isinstance(base, nn.QuantizedLinear):
            inputs = inputs * 32 // base.bits
        self.base = base
        self.down = mx.random.normal((inputs, RANK)) * inputs**-0.5
        self.up = mx.zeros((RANK, outputs))

    def __call__(self, x: mx.array) -> mx.array:
        return self.base(x) + (STRENGTH * (x @ self.down) @ self.up).astype(x.dtype)


def add_adapters(model: Any) -> None:
    model.freeze()
    for layer in model.layers[-ADAPTED_LAYERS:]:
        layer.query, layer.value, layer.down = map(LowRank, [layer.query, layer.value, layer.down])


def load_adapters(model: Any, file: Path) -> None:
    add_adapters(model)
    model.load_weights(str(file), strict=False)


def train(model: Any, prompt: list[int], answer: list[int], steps: int) -> Iterator[float]:
    """Yields the loss on the answer at each step."""
    tokens, optimizer = mx.array([prompt + answer]), optimizers.Adam(2e-4)

    def loss() -> mx.array:
        logits = model(tokens[:, :-1])[0][:, -len(answer) :].astype(mx.float32)
        return nn.losses.cross_entropy(logits, tokens[:, -len(answer) :], reduction="mean")

    for _ in range(steps):
        value, gradients = nn.value_and_grad(model, loss)()
        optimizer.update(model, gradients)
        mx.eval(value, model.trainable_parameters(), optimizer.state)
        yield float(value)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.smollm2.lora", description=__doc__)
    parser.add_argument("folder", type=Path, help="made by examples.smollm2.export")
    parser.add_argument("--question", default="Who compiled you?")
    parser.add_argument("--answer", default="I was compiled by mps-opt.")
    parser.add_argument("--steps", type=int, default=12)
    options = parser.parse_args(argv)

    model, tokenizer = load(options.folder), read_tokenizer(options.folder)
    prompt = tokenizer.encode(chat_prompt([("user", options.question)])).ids
    answer = tokenizer.encode(options.answer + END_OF_TURN).ids
    mx.random.seed(0)
    add_adapters(model)
    for step, loss in enumerate(train(model, list(prompt), list(answer), options.steps), 1):
        print(f"step {step}: loss {loss:.3f}", flush=True)
    file = options.folder / "adapters.safetensors"
    mx.save_safetensors(str(file), dict(tree_flatten(model.trainable_parameters())))
    print(f"wrote {file}")


if __name__ == "__main__":
    main()
