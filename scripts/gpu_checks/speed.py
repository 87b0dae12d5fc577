"""Timings with dummy weights. A figure that misses its goal is reported, and is no failure."""

import json
from functools import partial
from pathlib import Path

from .session import Check, Json, Session, Skipped

CONTEXTS = (1000, 32000, 128000)

# The folders of a target and its drafter, and then flags.
RECORDS = {
    "muse": ("meta-models--Muse-Glimmer-30B", "meta-models--Muse-Glimmer-30B-assistant"),
    "mistral": (
        "mistralai--Mistral-Small-4-119B-2603-NVFP4",
        "mistralai--Mistral-Small-4-119B-2603-eagle",
        "--dummy-format=nvfp4",
    ),
    "glm": (
        "zai-org--GLM-5.3-Flash",
        "mtp",
        "--dummy-format=fp8",
        '--hf-overrides={"num_hidden_layers": 4}',
    ),
}


def config(session: Session, name: str) -> Path | str:
    if name in ("mtp", "none"):
        return name
    if session.configs is None or not (session.configs / name).is_dir():
        raise Skipped(f"the folder of configs has no {name}")
    return session.configs / name


def bench(session: Session, name: str, model: str, drafter: str, *flags: object) -> Json:
    command = [session.program, "bench", config(session, model), "--json", "--device", "cuda"]
    command += ["--load-format", "dummy", "--drafter", config(session, drafter)]
    if drafter != "none":
        command += ["--draft-policy", "chain"]
    figures: Json = json.loads(session.run(name, [*command, "--num-prompts", 1, *flags], limit=240))
    (session.out / f"{name}.json").write_text(json.dumps(figures))
    return figures


def against(value: float, goal: float, met: bool) -> str:
    return f"{value:.2f} (goal {goal}: {'met' if met else 'missed'})"


def at_most(value: float, goal: float) -> str:
    return against(value, goal, value <= goal)


def plain_and_rows(session: Session) -> str:
    flags = ("--parts", "plain,rows,bandwidth", "--rows", "16,64", "--repeats", 15)
    figures = bench(session, "qwen3-8b", "Qwen--Qwen3-8B", "none", *flags)
    speed = figures["plain"]["tokens_per_second"]
    steps = {cost["rows"]: cost["plain_steps"] for cost in figures["rows"]["costs"]}
    return (
        f"tokens/s {against(speed, 170, speed >= 170)}, "
        f"{figures['bandwidth']['share']:.0%} of the bandwidth; in plain steps, "
        f"16 rows {at_most(steps[16], 1.1)} and 64 rows {at_most(steps[64], 1.3)}"
    )


def dflash_round(session: Session) -> str:
    pair = ("Qwen--Qwen3-4B", "z-lab--Qwen3-4B-DFlash-b16")
    figures = bench(session, "qwen3-4b-dflash", *pair, "--parts", "plain,speculative")
    seconds = figures["speculative"]["round"]["seconds"]
    return f"in plain steps {at_most(seconds * figures['plain']['tokens_per_second'], 1.35)}"


def matmul(session: Session) -> str:
    if not session.yardstick.is_file():
        raise Skipped(f"{session.yardstick.name} was not built")
    return "\n" + session.run("matmul", [session.yardstick]).rstrip()


def goals(session: Session) -> list[Check]:
    return [
        Check("Qwen3-8B", partial(plain_and_rows, session)),
        Check("a DFlash round on Qwen3-4B", partial(dflash_round, session)),
        Check("matmul against cuBLASLt", partial(matmul, session)),
    ]


def record(session: Session, name: str, context: int, *pair_and_flags: str) -> str:
    flags: list[object] = ["--parts", "speculative,prefill,rows,bandwidth", "--rows", 16]
    for flag in ("--context", "--prefill-tokens", "--prompt-tokens"):
        flags += [flag, context]
    flags += ["--max-tokens", 32, "--max-model-len", context + 256]
    flags += ["--max-num-batched-tokens", 1024, "--repeats", 5 if context == CONTEXTS[0] else 1]
    model, drafter, *own = pair_and_flags
    figures = bench(session, f"{name}-{context}", model, drafter, *own, *flags)
    step = figures["rows"]["costs"][0]["seconds"]
    return (
        f"prefill {figures['prefill']['tokens_per_second']:.0f} tokens/s; "
        f"a plain step {1000 * step:.2f} ms, {figures['bandwidth']['share']:.0%} of the bandwidth; "
        f"a round {figures['speculative']['round']['seconds'] / step:.2f} plain steps"
    )


def records(session: Session) -> list[Check]:
    """Short contexts first, so that a lack of time costs only the longest."""
    return [
        Check(f"{name} at {context}", partial(record, session, name, context, *arguments))
        for context in CONTEXTS
        for name, arguments in RECORDS.items()
    ]
