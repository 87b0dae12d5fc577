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
    mean = figures["speculative"]["round"]
    steps = mean["seconds"] * figures["plain"]["tokens_per_second"]
    return f"{mean['rows']:.1f} rows, in plain steps {at_most(steps, 1.35)}"


def worst_against_yardstick(timings: list[Json], goal: float) -> str:
    worst = min(timings, key=lambda timing: timing["cublaslt_us"] / timing["us"])
    speed = worst["cublaslt_us"] / worst["us"]
    where = f"{worst['model']} {worst['call']} at {worst['rows']} rows"
    return f"{against(speed, goal, speed >= goal)} in {where}"


def matmul(session: Session) -> str:
    if not session.yardstick.is_file():
        raise Skipped(f"{session.yardstick.name} was not built")
    # The goals' models alone: every shape would take about two minutes.
    output = session.run("matmul", [session.yardstick, "qwen3-8b", "qwen3-4b", "--json"])
    timings = [timing for timing in map(json.loads, output.splitlines()) if timing["cublaslt_us"]]
    few = worst_against_yardstick([timing for timing in timings if timing["rows"] <= 64], 1)
    many = worst_against_yardstick([timing for timing in timings if timing["rows"] == 2048], 0.7)
    return f"the lowest share of its speed is {few}, and {many}"


def goals(session: Session) -> list[Check]:
    return [
        Check("Qwen3-8B", partial(plain_and_rows, session)),
        Check("a DFlash round on Qwen3-4B", partial(dflash_round, session)),
        Check("matmul against cuBLASLt", partial(matmul, session)),
    ]


def prefill_speed(figures: Json) -> float:
    if "prefill" in figures:
        return float(figures["prefill"]["tokens_per_second"])
    run = figures["speculative"]
    decoding = (run["tokens"] - 1) / run["tokens_per_second"]
    return float(run["prompt_tokens"] / (run["seconds"] - decoding))


def record(session: Session, name: str, context: int, *pair_and_flags: str) -> str:
    """There is time to read a long prompt only once, so its prefill is the speculative run's."""
    parts = "speculative,rows,bandwidth" + (",prefill" if context == CONTEXTS[0] else "")
    flags: list[object] = ["--parts", parts, "--rows", 16]
    for flag in ("--context", "--prefill-tokens", "--prompt-tokens"):
        flags += [flag, context]
    flags += ["--max-tokens", 32, "--max-model-len", context + 256]
    # The first three repeats wait for the context's copies, or run before their graphs exist.
    flags += ["--max-num-batched-tokens", 1024, "--repeats", 9]
    model, drafter, *own = pair_and_flags
    figures = bench(session, f"{name}-{context}", model, drafter, *own, *flags)
    step = figures["rows"]["costs"][0]["seconds"]
    return (
        f"prefill {prefill_speed(figures):.0f} tokens/s; "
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
