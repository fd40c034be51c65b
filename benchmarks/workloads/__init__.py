"""The workloads. Each function takes `tiny`, which shrinks it to a smoke test."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..workload import Workload
from . import experts, language, lstm, resnet, steps, transformer, unfused

# The most time that ours may take, over that of hand-written MLX.
TRANSFORMER_INFERENCE, TRAINING_STEP, OTHER, UNFUSED = 1.0, 1.0, 1.15, 1 / 3


class Entry(NamedTuple):
    make: Callable[[bool], Workload]
    limit: float
    # The most kernels that ours may launch on Metal, over those of hand-written MLX.
    kernels_limit: float | None = None


MODELS = {
    "smollm2-prefill": Entry(partial(language.prefill, language.SMOLLM2), TRANSFORMER_INFERENCE),
    "smollm2-decode": Entry(partial(language.decode, language.SMOLLM2), TRANSFORMER_INFERENCE, 0.9),
    "gpt2-prefill": Entry(partial(language.prefill, language.GPT2), TRANSFORMER_INFERENCE),
    "gpt2-decode": Entry(partial(language.decode, language.GPT2), TRANSFORMER_INFERENCE, 0.9),
    "encoder": Entry(transformer.encoder, TRANSFORMER_INFERENCE),
    "resnet": Entry(resnet.resnet, OTHER),
    "training": Entry(transformer.training, OTHER, 0.8),
    "lstm": Entry(lstm.lstm, OTHER),
    "experts": Entry(experts.experts, OTHER),
}
WORKLOADS = MODELS | {
    "llama-step": Entry(partial(steps.llama, False), TRAINING_STEP),
    "checkpointed-step": Entry(partial(steps.llama, True), TRAINING_STEP),
    "lora-step": Entry(steps.lora, TRAINING_STEP),
    "resnet-step": Entry(steps.resnet_step, TRAINING_STEP),
    "experts-step": Entry(steps.experts_step, TRAINING_STEP),
    "draws": Entry(unfused.draws, UNFUSED),
    "distances": Entry(unfused.distances, UNFUSED),
    "rollout": Entry(unfused.rollout, UNFUSED),
    "selective-scan": Entry(unfused.selective_scan, UNFUSED),
}
