"""Runs the checks that need a GPU, and writes one archive of their results.

The exit status is 1 if a check failed or was left undone. One that only lacks an optional tool does
not count, and neither does a speed that misses its goal.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import correctness, diagnosis, imitation, machine, reference, smoke, speed
from .report import Report
from .session import Check, Files, Session, Skipped

BUNDLE = Path(__file__).resolve().parents[1]


class Stage(NamedTuple):
    group: str
    checks: Callable[[Session], list[Check]]
    is_timed: bool = False  # so it has the GPU to itself
    needs_the_engine: bool = True  # so it is pointless after a smoke test that found no way to run


# In the order of their worth, since the last are the ones that a time limit cuts.
STAGES = {
    "ops": Stage("correctness", correctness.op_suite, needs_the_engine=False),
    "reference": Stage("correctness", reference.checks),
    "sanitizer": Stage("correctness", correctness.sanitizer, needs_the_engine=False),
    "conformance": Stage("correctness", correctness.conformance),
    "bits": Stage("correctness", correctness.bit_identity),
    "ranks": Stage("correctness", correctness.ranks),
    "imitation": Stage("correctness", imitation.checks),
    "goals": Stage("speed", speed.goals, is_timed=True),
    "profile": Stage("speed", diagnosis.profiles, is_timed=True),
    "switches": Stage("speed", diagnosis.switches, is_timed=True),
    "defaults": Stage("speed", speed.defaults, is_timed=True),
    "records": Stage("records", speed.records, is_timed=True),
}
GROUPS = list(dict.fromkeys(stage.group for stage in STAGES.values()))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("gpu-results"), help="the folder for the archive")
    names = list(dict.fromkeys(["smoke", *GROUPS, *STAGES]))
    add(
        "--only",
        nargs="+",
        choices=names,
        default=GROUPS,
        help="groups or stages; smoke is implied",
    )
    add("--seconds", type=float, default=math.inf, help="what is left after this long is skipped")
    add("--cases", nargs="+", default=["*"], help="conformance cases, as globs")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 12), help="untimed checks at once")
    add("--program", type=Path, default=BUNDLE / "bin/outrider")
    add("--op-tests", type=Path, default=BUNDLE / "bin/cuda_test")
    add("--conformance", type=Path, default=BUNDLE / "conformance")
    add("--shapes", type=Path, default=BUNDLE / "shapes")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return options


def not_tried(stage: str, reason: str) -> Check:
    def skip() -> str:
        raise Skipped(reason)

    return Check(stage, skip)


def run_stages(session: Session, wanted: list[str], jobs: int) -> None:
    session.perform([Check("machine", lambda: machine.describe(session))], 1)
    engine_runs = smoke.find_what_works(session, jobs)

    def checks_of(name: str) -> list[Check]:
        if STAGES[name].needs_the_engine and not engine_runs:
            return [not_tried(name, "the smoke test found no way to run")]
        return STAGES[name].checks(session) or [not_tried(name, "no case is chosen")]

    chosen = [name for name, stage in STAGES.items() if {name, stage.group} & set(wanted)]
    for timed in (False, True):
        names = [name for name in chosen if STAGES[name].is_timed == timed]
        checks = [check for name in names for check in checks_of(name)]
        session.perform(checks, 1 if timed else jobs)


def main() -> int:
    options = parse_options()
    files = Files(
        bundle=BUNDLE,
        program=options.program.resolve(),
        op_tests=options.op_tests.resolve(),
        conformance=options.conformance.resolve(),
        shapes=options.shapes.resolve(),
    )
    options.out.mkdir(parents=True, exist_ok=True)
    report = Report(options.out / time.strftime("gpu-checks-%Y%m%d-%H%M%S.tar.gz"))
    with tempfile.TemporaryDirectory(prefix="gpu-checks-") as scratch:
        deadline = time.monotonic() + options.seconds
        libraries = machine.library_path(BUNDLE)
        session = Session(files, options.cases, Path(scratch), libraries, deadline, report)
        run_stages(session, options.only, options.jobs)
    report.save(is_complete=True)
    print(f"\n{report.summary(is_complete=True)}\nAll of it is in {report.path}")
    return 0 if report.passed() else 1


if __name__ == "__main__":
    sys.exit(main())
