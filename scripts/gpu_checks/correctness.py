"""The op suite, conformance, bit identity and compute-sanitizer."""

import fnmatch
import json
import shlex
import shutil
import sys
from functools import partial

from .session import Check, Failed, Json, Session, Skipped

GPU_TESTS = "--gtest_filter=-Cpu*:KernelSets.*"
SHARDS = 8
# Short tests that reach every kernel between them.
SANITIZED_TESTS = "--gtest_filter=Instructions.*:SelfTest.*"
PLAINEST = "graphs,overlap"


def passed(output: str) -> str:
    return next((line for line in output.splitlines() if "PASSED" in line), "").strip()


def op_suite(session: Session) -> list[Check]:
    def shard(index: int) -> str:
        command = [session.op_tests, GPU_TESTS]
        shards = {"GTEST_TOTAL_SHARDS": str(SHARDS), "GTEST_SHARD_INDEX": str(index)}
        return passed(session.run(f"ops-{index}", command, "", 120, **shards))

    return [Check(f"ops {index}", partial(shard, index)) for index in range(SHARDS)]


def cases(session: Session) -> dict[str, Json]:
    return {
        path.stem: json.loads(path.read_text())
        for path in sorted((session.conformance / "cases").glob("*.json"))
        if any(fnmatch.fnmatch(path.stem, pattern) for pattern in session.cases)
    }


def conformance(session: Session) -> list[Check]:
    def run(name: str) -> str:
        script = session.conformance / "run.py"
        program = shlex.quote(str(session.program))
        command = [sys.executable, script, program, name, "--flags=--device cuda"]
        return session.run(f"conformance-{name}", command).splitlines()[-1]

    return [Check(f"conformance {name}", partial(run, name)) for name in cases(session)]


def same_bits(session: Session, name: str, case: Json) -> str:
    """Plain decoding, alone and without graphs, against speculation in a chunked batch."""
    checkpoints = session.conformance / "checkpoints"
    requests = "".join(
        json.dumps(
            {"prompt": request["prompt"], "max_tokens": 12, "ignore_eos": True, "logprobs": 2}
            | {"temperature": 0.8 * (index % 2), "top_p": 0.9, "seed": index}
        )
        + "\n"
        for index, request in enumerate(case["requests"])
    )

    def generate(label: str, *flags: str, **env: str) -> list[Json]:
        command = [session.program, "generate", checkpoints / case["model"], "--device", "cuda"]
        command += ["--input", "-", "--json", *flags]
        output = session.run(f"bits-{name}-{label}", command, requests, 120, **env)
        replies = [json.loads(line) for line in output.split("\n") if line]
        return [{key: reply[key] for key in ("token_ids", "token_logprobs")} for reply in replies]

    config = dict(case["speculative_config"])
    if "model" in config:
        config["model"] = str(checkpoints / config["model"])
    alone = ("--drafter", "none", "--max-num-seqs", "1")
    plain = generate("plain", *alone, OUTRIDER_CUDA_DISABLE=PLAINEST)
    for policy in ("chain", "auto"):
        flags = ("--speculative-config", json.dumps(config), "--draft-policy", policy)
        if generate(policy, *flags, "--max-num-batched-tokens", "23") != plain:
            raise Failed(f"--draft-policy {policy} differs from plain decoding")
    return f"{sum(len(reply['token_ids']) for reply in plain)} tokens and their logprobs agree"


def bit_identity(session: Session) -> list[Check]:
    return [
        Check(f"bits {name}", partial(same_bits, session, name, case))
        for name, case in cases(session).items()
        if case.get("speculative_config")
    ]


def sanitizer(session: Session) -> list[Check]:
    def run(tool: str) -> str:
        program = shutil.which("compute-sanitizer") or shutil.which(
            "/usr/local/cuda/bin/compute-sanitizer"
        )
        if not program:
            raise Skipped("compute-sanitizer is not installed")
        command = [program, "--tool", tool, "--error-exitcode=1", session.op_tests, SANITIZED_TESTS]
        # Without the pool, the tool knows each buffer's bounds.
        return passed(session.run(tool, command, OUTRIDER_CUDA_DISABLE=f"pool,{PLAINEST}"))

    return [Check(tool, partial(run, tool)) for tool in ("memcheck", "racecheck", "synccheck")]
