"""Runs every check that needs a GPU. The exit status is 1 if any failed, or if none ran."""

import argparse
import os
import sys
import time
from collections import Counter
from pathlib import Path

from . import correctness, speed
from .session import Check, Session

BUNDLE = Path(__file__).resolve().parents[1]

# Each stage, and whether its checks may share the GPU.
STAGES = {
    "ops": (correctness.op_suite, True),
    "conformance": (correctness.conformance, True),
    "bits": (correctness.bit_identity, True),
    "sanitizer": (correctness.sanitizer, True),
    "goals": (speed.goals, False),
    "records": (speed.records, False),
}


def main() -> int:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("configs", type=Path, nargs="?", help="a folder of PUBLISHER--MODEL folders, to time")
    add("--out", type=Path, default=Path("gpu-results"), help="for the results and logs")
    add("--only", nargs="+", choices=STAGES, default=list(STAGES), help="the stages to run")
    add("--cases", nargs="+", default=["*"], help="conformance cases, as globs")
    add("--seconds", type=float, default=570, help="what is left after this long is skipped")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 12), help="checks at once")
    add("--program", type=Path, default=BUNDLE / "bin/outrider")
    add("--op-tests", type=Path, default=BUNDLE / "bin/cuda_test")
    add("--conformance", type=Path, default=BUNDLE / "conformance")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    session = Session(
        options.program.resolve(),
        options.op_tests.resolve(),
        BUNDLE / "bin/cuda_matmul_benchmark",
        options.conformance,
        options.configs,
        options.cases,
        options.out,
        time.monotonic() + options.seconds,
    )
    version = [session.program, "--version"]
    session.perform([Check("version", lambda: session.run("version", version).rstrip())], 1)
    stages = [STAGES[name] for name in STAGES if name in options.only]
    for shared, at_once in ((True, options.jobs), (False, 1)):
        checks = [check for make, shares in stages if shares == shared for check in make(session)]
        session.perform(checks, at_once)

    counts = Counter(outcome.status for outcome in session.outcomes[1:])
    print(f"{counts['ok']} ok, {counts['FAILED']} failed, {counts['skipped']} skipped")
    return 0 if counts["ok"] and not counts["FAILED"] else 1


if __name__ == "__main__":
    sys.exit(main())
