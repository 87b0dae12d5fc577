"""Timings with dummy weights. A figure that misses its goal is reported, and is no failure."""

import json
from functools import partial
from typing import Any

from .models import GLM, MISTRAL, MUSE, QWEN3_4B_DFLASH, QWEN3_5_MOE, QWEN3_8B, Model
from .session import Check, Json, Session, json_lines

CONTEXTS = (1000, 32000, 128000)


def bench(
    session: Session,
    name: str,
    model: Model,
    *flags: object,
    context: int = 4096,
    requests: int = 1,
    **how: Any,
) -> Json:
    """The requests run together. `how` is as for Session.run()."""
    shapes = session.files.shapes
    command = [session.files.program, "bench", shapes / model.target, "--json", "--device", "cuda"]
    command += [*model.flags(shapes), "--max-model-len", context]
    command += ["--num-prompts", requests, "--concurrency", requests, *flags]
    figures: Json = json.loads(session.run(name, command, limit=240, **how).output)
    return figures


def against(value: float, goal: float, met: bool) -> str:
    return f"{value:.2f} (goal {goal}: {'met' if met else 'missed'})"


def at_most(value: float, goal: float) -> str:
    return against(value, goal, value <= goal)


def at_least(value: float, goal: float) -> str:
    return against(value, goal, value >= goal)


def plain_and_rows(session: Session) -> str:
    flags = ("--parts", "plain,rows,bandwidth", "--rows", "16,64", "--repeats", 15)
    figures = bench(session, "qwen3-8b", QWEN3_8B, *flags)
    speed = figures["plain"]["tokens_per_second"]
    steps = {cost["rows"]: cost["plain_steps"] for cost in figures["rows"]["costs"]}
    return (
        f"tokens/s {at_least(speed, 185)}, "
        f"{figures['bandwidth']['share']:.0%} of the bandwidth; in plain steps, "
        f"16 rows {at_most(steps[16], 1.1)} and 64 rows {at_most(steps[64], 1.3)}"
    )


def dflash_round(session: Session) -> str:
    flags = ("--parts", "plain,speculative", "--draft-policy", "chain")
    figures = bench(session, "qwen3-4b-dflash", QWEN3_4B_DFLASH, *flags)
    mean = figures["speculative"]["round"]
    steps = mean["seconds"] * figures["plain"]["tokens_per_second"]
    return f"{mean['rows']:.1f} rows, in plain steps {at_most(steps, 1.35)}"


def experts(session: Session) -> str:
    figures = bench(session, "qwen3.5-35b-a3b", QWEN3_5_MOE, "--parts", "plain,bandwidth")
    return (
        f"{figures['plain']['tokens_per_second']:.1f} tokens/s, "
        f"as a share of the bandwidth {at_least(figures['bandwidth']['share'], 0.6)}"
    )


def worst_against_yardstick(timings: list[Json], goal: float) -> str:
    worst = min(timings, key=lambda timing: timing["cublaslt_us"] / timing["us"])
    speed = worst["cublaslt_us"] / worst["us"]
    where = f"{worst['model']} {worst['call']} at {worst['rows']} rows"
    return f"{at_least(speed, goal)} in {where}"


def matmul(session: Session) -> str:
    program = session.files.bundle / "bin/cuda_matmul_benchmark"
    # The goals' models alone: every shape would take about two minutes.
    output = session.run("matmul", [program, "qwen3-8b", "qwen3-4b", "--json"]).output
    timings = [timing for timing in json_lines(output) if timing["cublaslt_us"]]
    few = worst_against_yardstick([timing for timing in timings if timing["rows"] <= 64], 1)
    many = worst_against_yardstick([timing for timing in timings if timing["rows"] == 2048], 0.7)
    return f"the lowest share of its speed is {few}, and {many}"


def goals(session: Session) -> list[Check]:
    return [
        Check("Qwen3-8B", partial(plain_and_rows, session)),
        Check("a DFlash round on Qwen3-4B", partial(dflash_round, session)),
        Check("Qwen3.5-35B-A3B", partial(experts, session)),
        Check("matmul against cuBLASLt", partial(matmul, session)),
    ]


def under_auto(session: Session, requests: int) -> str:
    """A drafter with dummy weights is never right, so this shows what the policy costs."""
    flags = ("--parts", "plain,speculative", "--max-tokens", 256, "--temperature", 1)
    figures = bench(session, f"auto-{requests}", QWEN3_4B_DFLASH, *flags, requests=requests)
    plain, auto = figures["plain"], figures["speculative"]
    return (
        f"{plain['throughput']:.0f} tokens/s plain, and {auto['throughput']:.0f} "
        f"under --draft-policy auto, which verified {auto['rounds']} rounds of drafts"
    )


def defaults(session: Session) -> list[Check]:
    return [
        Check(f"Qwen3-4B and DFlash, {requests} at once", partial(under_auto, session, requests))
        for requests in (1, 16, 64)
    ]


def prefill_speed(figures: Json) -> float:
    if "prefill" in figures:
        return float(figures["prefill"]["tokens_per_second"])
    run = figures["speculative"]
    decoding = (run["tokens"] - 1) / run["tokens_per_second"]
    return float(run["prompt_tokens"] / (run["seconds"] - decoding))


def record(session: Session, model: Model, context: int) -> str:
    """There is time to read a long prompt only once, so its prefill is the speculative run's."""
    parts = "speculative,rows,bandwidth" + (",prefill" if context == CONTEXTS[0] else "")
    flags: list[object] = ["--parts", parts, "--rows", 16]
    for flag in ("--context", "--prefill-tokens", "--prompt-tokens"):
        flags += [flag, context]
    flags += ["--max-tokens", 32, "--draft-policy", "chain"]
    # The first three repeats wait for the context's copies, or run before their graphs exist.
    flags += ["--max-num-batched-tokens", 1024, "--repeats", 9]
    figures = bench(session, f"{model.target}-{context}", model, *flags, context=context + 256)
    step = figures["rows"]["costs"][0]["seconds"]
    return (
        f"prefill {prefill_speed(figures):.0f} tokens/s; "
        f"a plain step {1000 * step:.2f} ms, {figures['bandwidth']['share']:.0%} of the bandwidth; "
        f"a round {figures['speculative']['round']['seconds'] / step:.2f} plain steps"
    )


def records(session: Session) -> list[Check]:
    """Short contexts first, so that a lack of time costs only the longest."""
    return [
        Check(f"{model.target} at {context}", partial(record, session, model, context))
        for context in CONTEXTS
        for model in (MUSE, MISTRAL, GLM)
    ]
