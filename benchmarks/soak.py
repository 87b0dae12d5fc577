#!/usr/bin/env python3
"""Loads a server of its own, on loopback, for a fixed time.

    benchmarks/soak.py HuggingFaceTB/SmolLM2-135M-Instruct --clients 64 --seconds 600 \\
        -- --kv-cache-memory 40M

Clients send seeded requests, whole and streamed, mixed with disconnects and bad requests. The run
fails if a good reply differs from the one that its request got alone, a bad request gets no 4xx,
nothing is preempted, memory keeps growing, or the server does not end idle and exit cleanly.
Flags after `--` go to `outrider serve`.
"""

import argparse
import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

Body = dict[str, Any]

CHAT = "/v1/chat/completions"
PATIENCE = 900  # seconds; sanitized builds are slow
TOPICS = ("tides", "sorting", "bread", "glaciers", "chess", "bees", "prime numbers", "violins")
SCHEMA = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}
OPTIONS: tuple[Body, ...] = (
    {"temperature": 0},
    {"temperature": 0.8, "top_p": 0.9, "ignore_eos": True},
    {"temperature": 0.7, "repetition_penalty": 1.2, "stop": ["\n\n", " because"]},
    {
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
    },
    {"temperature": 1, "min_p": 0.1, "num_speculative_tokens": 0, "ignore_eos": True},
)
BAD_BODIES = (
    b'{"messages": [',
    b"[" * 10_000,
    b'{"messages": "hello"}',
    b'{"messages": [{"role": "user", "content": "a"}], "temperature": -1}',
    b'{"messages": [{"role": "user", "content": "a"}], "model": "no such model"}',
    b'{"messages": [{"role": "user", "content": "a"}], "structured_outputs": {"regex": "("}}',
)


def good_requests(count: int) -> list[Body]:
    """Seeded, so each has one right reply. Outputs outgrow prompts, which forces preemption."""
    rng = random.Random(0)
    return [
        {
            "messages": [
                {
                    "role": "system",
                    "content": "Use plain words. " * rng.randint(1, 6),
                },
                {
                    "role": "user",
                    "content": f"Tell me {seed + 2} things about {rng.choice(TOPICS)}.",
                },
            ],
            "max_tokens": rng.randint(8, 192),
            "seed": seed,
            "logprobs": True,
            **OPTIONS[seed % len(OPTIONS)],
        }
        for seed in range(count)
    ]


class Server:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        while not (
            match := re.search(r"Listening on http://127\.0\.0\.1:(\d+)\n", log.read_text())
        ):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        self.port = int(match[1])

    @contextmanager
    def send(self, path: str, body: bytes | None = None) -> Iterator[http.client.HTTPConnection]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request("GET" if body is None else "POST", path, body)
            yield connection

    def ask(self, request: Body, stream: bool) -> tuple[str, list[Body], str]:
        """The reply's text, logprobs and finish reason."""
        with self.send(CHAT, json.dumps(request | {"stream": stream}).encode()) as connection:
            response = connection.getresponse()
            data = response.read()
        if response.status != 200 or (stream and not data.endswith(b"data: [DONE]\n\n")):
            raise ValueError(f"status {response.status}: {data[-200:]!r}")
        parts = re.findall(rb"^data: (\{.*)$", data, re.MULTILINE) if stream else [data]
        choices = [json.loads(part)["choices"][0] for part in parts]
        return (
            "".join(c["delta" if stream else "message"].get("content") or "" for c in choices),
            [entry for c in choices if c["logprobs"] for entry in c["logprobs"]["content"]],
            choices[-1]["finish_reason"],
        )

    def metric(self, name: str) -> float:
        with self.send("/metrics") as connection:
            text = connection.getresponse().read().decode()
        return sum(map(float, re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", text, re.MULTILINE)))

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024

    def descriptors_and_threads(self) -> int:
        return sum(
            len(list(Path(f"/proc/{self.process.pid}/{d}").iterdir())) for d in ("fd", "task")
        )


def act(server: Server, rng: random.Random, request: Body, expected: object) -> str:
    """Does one thing that a client might, and names the outcome."""
    stream, dice = rng.random() < 0.5, rng.random()
    if dice < 0.1:
        with server.send(CHAT, rng.choice(BAD_BODIES)) as connection:
            status = connection.getresponse().status
        return (
            "bad requests refused" if 400 <= status < 500 else f"FAILED: bad request got {status}"
        )
    if dice < 0.25:
        with server.send(CHAT, json.dumps(request | {"stream": stream}).encode()) as connection:
            if stream:
                connection.getresponse().read(rng.randrange(2000))
            else:
                time.sleep(rng.random())
        return "disconnects"
    return "good replies" if server.ask(request, stream) == expected else "FAILED: a reply differs"


def run_client(
    server: Server, seed: int, cases: list[tuple[Body, object]], end: float
) -> Counter[str]:
    rng, outcomes = random.Random(seed), Counter[str]()
    while time.monotonic() < end and server.process.poll() is None:
        try:
            outcomes[act(server, rng, *rng.choice(cases))] += 1
        except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
            outcomes[f"FAILED: {error!r}"] += 1
    return outcomes


def becomes_idle(server: Server, handles: int) -> bool:
    for _ in range(600):
        gauges = ("num_requests_running", "num_requests_waiting", "kv_cache_running_usage_perc")
        if server.descriptors_and_threads() <= handles and not any(map(server.metric, gauges)):
            return True
        time.sleep(0.1)
    return False


def soak(server: Server, options: argparse.Namespace) -> list[str]:
    """Prints what happened, and returns the faults."""
    cases: list[tuple[Body, object]] = [
        (request, server.ask(request, stream=False)) for request in good_requests(options.requests)
    ]
    handles, end = server.descriptors_and_threads(), time.monotonic() + options.seconds
    memory = []
    with ThreadPoolExecutor(options.clients) as pool:
        clients = [pool.submit(run_client, server, i, cases, end) for i in range(options.clients)]
        while time.monotonic() < end and server.process.poll() is None:
            memory.append(server.resident_mib())
            time.sleep(options.seconds / 50)
    outcomes = sum((client.result() for client in clients), Counter[str]())
    faults = [f"{outcome} ({n} times)" for outcome, n in outcomes.items() if "FAILED" in outcome]
    if server.process.poll() is not None:
        return ["the server died"]

    # Caches fill during the first half; after that, growth is a leak.
    warm, peak = max(memory[: len(memory) // 2 + 1]), max(memory)
    preemptions = int(server.metric("num_preemptions_total"))
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common(3)))
    print(f"{server.metric('generation_tokens_total'):.0f} tokens, {preemptions} preemptions")
    print(f"peak memory: {warm:.0f} MiB in the first half, {peak:.0f} MiB in all")
    if not preemptions:
        faults.append("nothing was preempted: pass a smaller --kv-cache-memory")
    if peak - warm > options.max_growth:
        faults.append(f"memory grew by {peak - warm:.0f} MiB in the second half")
    if not becomes_idle(server, handles):
        faults.append("requests, cache pages, sockets or threads outlived their clients")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build/release/outrider")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--requests", type=int, default=20, help="distinct good requests")
    parser.add_argument("--max-growth", type=float, default=32, help="MiB, in the second half")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])

    command = [options.program, "serve", options.model, "--port", "0", *sys.argv[split + 1 :]]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            faults = soak(Server(process, Path(log.name)), options)
            process.terminate()
            if status := process.wait(PATIENCE):
                faults.append(f"exit status {status}:\n{Path(log.name).read_text()[-8000:]}")
        finally:
            process.kill()
    print("\n".join(faults) or "passed")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
