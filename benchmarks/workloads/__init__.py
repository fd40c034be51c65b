"""The workloads. Each function takes `tiny`, which shrinks it to a smoke test."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..workload import Workload
from . import experts, language, lstm, resnet, steps, transformer

# The most time that ours may take, over that of hand-written MLX.
TRANSFORMER_INFERENCE, TRAINING_STEP, OTHER = 1.0, 1.0, 1.15


class Entry(NamedTuple):
    make: Callable[[bool], Workload]
    limit: float


WORKLOADS = {
    "smollm2-prefill": Entry(partial(language.prefill, language.SMOLLM2), TRANSFORMER_INFERENCE),
    "smollm2-decode": Entry(partial(language.decode, language.SMOLLM2), TRANSFORMER_INFERENCE),
    "gpt2-prefill": Entry(partial(language.prefill, language.GPT2), TRANSFORMER_INFERENCE),
    "gpt2-decode": Entry(partial(language.decode, language.GPT2), TRANSFORMER_INFERENCE),
    "encoder": Entry(transformer.encoder, TRANSFORMER_INFERENCE),
    "resnet": Entry(resnet.resnet, OTHER),
    "training": Entry(transformer.training, OTHER),
    "lstm": Entry(lstm.lstm, OTHER),
    "experts": Entry(experts.experts, OTHER),
    "llama-step": Entry(partial(steps.llama, False), TRAINING_STEP),
    "checkpointed-step": Entry(partial(steps.llama, True), TRAINING_STEP),
    "lora-step": Entry(steps.lora, TRAINING_STEP),
    "resnet-step": Entry(steps.resnet_step, TRAINING_STEP),
    "experts-step": Entry(steps.experts_step, TRAINING_STEP),
}
