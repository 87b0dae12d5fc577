"""Runs on this GPU the plans that the kernels would follow on the sm_120 and sm_121 GPUs."""

from functools import partial
from typing import Any

from .correctness import PLAINEST, bits_of, op_suite
from .models import GLM, MISTRAL, MUSE, QWEN3_5_MOE, QWEN3_8B, Model, random_tokens
from .session import Check, Failed, Json, Session

GPUS = ("rtx-pro-6000", "dgx-spark")
# Enough layers to have one of each kind. Tiny models would not fill any GPU.
MODELS = [
    model._replace(drafter="none", layers=layers)
    for model, layers in ((QWEN3_8B, 2), (QWEN3_5_MOE, 4), (MUSE, 4), (MISTRAL, 1), (GLM, 4))
]
PROMPT_TOKENS = (3000, 40, 7)  # past every window and selection, beside requests that decode


def same_bits_on_every_plan(session: Session, model: Model) -> str:
    """The size of a GPU may steer how work is spread, but never the order of a sum."""
    shapes = session.files.shapes
    requests = [
        {"prompt": random_tokens(count), "max_tokens": 8, "ignore_eos": True}
        | {"temperature": 0, "logprobs": 0}
        for count in PROMPT_TOKENS
    ]
    flags = [*model.flags(shapes), "--max-model-len", 4096]

    def generate(label: str, **how: Any) -> list[Json]:
        log = f"plans-{model.target}-{label}"
        return bits_of(session.generate(log, shapes / model.target, requests, *flags, **how)[0])

    own = generate("own", disable=PLAINEST)
    for gpu in GPUS:
        if generate(gpu, env={"OUTRIDER_CUDA_IMITATE": gpu}) != own:
            raise Failed(f"as {gpu}, it differs from this GPU's plans without graphs and overlap")
    return f"the same bits as {' and as '.join(GPUS)}"


def checks(session: Session) -> list[Check]:
    plans = [
        Check(f"plans of {model.target}", partial(same_bits_on_every_plan, session, model))
        for model in MODELS
    ]
    return plans + [check for gpu in GPUS for check in op_suite(session, gpu)]
