#!/usr/bin/env python3
"""Measures what a long prompt costs a server's other requests, and what they cost it.

    benchmarks/fairness.py HuggingFaceTB/SmolLM2-1.7B-Instruct -- --drafter none

Each round reads a new prompt three times: in whole steps (by `outrider bench`), beside a running
stream, and beside a few short requests. Flags after `--` go to `outrider serve`.
"""

import argparse
import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from versus.process import Server, run, serving

SHORT_PROMPT_TOKENS = 12
STREAM = {"prompt": "Once upon a time", "temperature": 0, "ignore_eos": True}


def seconds_to_first_token(server: Server, rng: random.Random, length: int) -> float:
    body = {"prompt": [rng.randrange(100, 500) for _ in range(length)], "max_tokens": 1}
    started = time.monotonic()
    server.post("/v1/completions", body)
    return time.monotonic() - started


def plain_step(server: Server) -> float:
    body = STREAM | {"max_tokens": 24, "num_speculative_tokens": 0}
    times = [time.monotonic() for _ in server.stream(body)]
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def beside_a_stream(server: Server, rng: random.Random, length: int) -> tuple[float, list[float]]:
    """The long prompt's time, and the stream's gaps meanwhile."""
    with ThreadPoolExecutor() as pool:
        chunks = server.stream(STREAM | {"max_tokens": 4096})
        with closing(chunks):
            next(chunks)
            times = [time.monotonic()]
            long = pool.submit(seconds_to_first_token, server, rng, length)
            while not long.done():
                next(chunks)
                times.append(time.monotonic())
    return long.result(), [later - earlier for earlier, later in pairwise(times)]


def behind_a_prompt(server: Server, rng: random.Random, length: int) -> tuple[float, list[float]]:
    """The long prompt's time, and the waits of short requests sent at random moments."""
    waits = []
    with ThreadPoolExecutor() as pool:
        long = pool.submit(seconds_to_first_token, server, random.Random(rng.random()), length)
        time.sleep(0.5)
        while not long.done():
            waits.append(seconds_to_first_token(server, rng, SHORT_PROMPT_TOKENS))
            time.sleep(rng.uniform(4, 12))
    return long.result(), waits


def in_whole_steps(options: argparse.Namespace) -> float:
    flags = ["--parts", "prefill", "--prefill-tokens", options.tokens, "--repeats", 1, "--json"]
    report = json.loads(run([options.program, "bench", options.model, *flags]))
    return float(options.tokens / report["prefill"]["tokens_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build/release/outrider")
    parser.add_argument("--tokens", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()

    rng = random.Random(0)
    with serving([options.program, "serve", options.model, *options.flags]) as server:
        for _ in range(options.rounds):
            whole = in_whole_steps(options)
            step = plain_step(server)
            streamed, gaps = beside_a_stream(server, rng, options.tokens)
            interrupted, waits = behind_a_prompt(server, rng, options.tokens)
            print(
                f"plain step {step * 1000:.0f} ms; the prompt in whole steps {whole:.1f} s\n"
                f"  beside a stream: {streamed / whole:.2f} of that; the stream's gaps in steps: "
                f"median {statistics.median(gaps) / step:.1f}, longest {max(gaps) / step:.1f}\n"
                f"  beside {len(waits)} short requests: {interrupted / whole:.2f} of that; their "
                f"waits in steps: median {statistics.median(waits) / step:.1f}, "
                f"longest {max(waits) / step:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
