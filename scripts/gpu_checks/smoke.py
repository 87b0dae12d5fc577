"""Finds out first whether the engine runs at all, and with which of its switches."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .session import Check, Failed, Session

CASE = "qwen2"
TOKENS = 6  # enough steps to record graphs and to replay them
SECONDS = 60  # enough for a driver that has to compile the kernels
# What to do without, from the cheapest loss to the dearest.
RETRIES = (
    ("prefetch",),
    ("overlap",),
    ("graphs",),
    ("graphs", "overlap"),
    ("pool",),
    ("queue",),
    ("prefetch", "overlap", "graphs", "pool", "queue"),
)
# The engine's warning when it has turned switches off by itself.
SECOND_TRY = "It passes without graphs and overlap"


def attempt(session: Session, without: Sequence[str]) -> str | None:
    """Why a start and one request fail without these switches, if they do."""
    conformance = session.files.conformance
    case = json.loads((conformance / "cases" / f"{CASE}.json").read_text())
    expected = case["requests"][1]  # a short prompt, but of several rows
    request = {"prompt": expected["prompt"], "max_tokens": TOKENS}
    request |= {"temperature": 0, "ignore_eos": True}
    model = conformance / "checkpoints" / case["model"]
    for dtype in ("bfloat16", "float32"):
        name = "-".join(["smoke", dtype, *without])
        flags = ("--dtype", dtype, "--drafter", "none")
        try:
            (reply,), log = session.generate(
                name, model, [request], *flags, limit=SECONDS, disable=without
            )
        except Failed as reason:
            return str(reason)
        if SECOND_TRY in log:
            return f"the self-test passed only on its second try (logs/{name}.txt)"
        # The case holds for float32. In BF16 the start's self-test has been the judge.
        if dtype == "float32" and reply["token_ids"] != expected["token_ids"][:TOKENS]:
            return f"the tokens are wrong (logs/{name}.txt)"
    return None


def find_what_works(session: Session, jobs: int) -> bool:
    """Turns off, for the rest of the session, whatever the engine cannot run with."""
    runs = False

    def check() -> str:
        nonlocal runs
        fault = attempt(session, ())
        if fault is None:
            runs = True
            return "the self-test and a request pass in both precisions"
        with ThreadPoolExecutor(jobs) as pool:
            for without, left in zip(
                RETRIES, pool.map(partial(attempt, session), RETRIES), strict=True
            ):
                if left is None:
                    pool.shutdown(cancel_futures=True)
                    runs = True
                    session.disabled += without
                    setting = f"OUTRIDER_CUDA_DISABLE={','.join(session.disabled)}"
                    raise Failed(
                        f"{fault}\nIt passes with {setting}, which every later check then has"
                    )
        # The last retry waits for each kernel, so its error names the one at fault.
        raise Failed(f"{fault}\nNo switch helps. With all of them off: {left}")

    session.perform([Check("smoke", check)], 1)
    return runs
