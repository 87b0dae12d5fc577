#!/usr/bin/env python3
"""Runs the fuzzers of a build, one at a time, and says how far each got.

Each keeps its corpus and its log in BUILD/fuzzing/NAME, so a later run goes on from there. An input
that finds a fault is saved in faults/ beside them: mend the fault, then keep the input, shortened,
in tests/fuzz/regressions/NAME.
"""

import argparse
import hashlib
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from seeds import ROOT, TARGETS, Target

MOST_FAULTS = 4  # of one target; more are mostly the same fault again

# Recording each allocation's stack is slow. To see them, run the fuzzer on the saved input.
ENVIRONMENT = {
    "ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TMPDIR": "/dev/shm",  # some targets write each input to a file, and a disk halves their speed
    **os.environ,
}


def dictionary(target: Target) -> str:
    """The short string literals of the parser's source, which are the words that it looks for."""
    words: set[str] = set()
    for pattern in target.sources:
        for source in (ROOT / "src").glob(pattern):
            text = re.sub(r"^#include.*", "", source.read_text(), flags=re.MULTILINE)
            words.update(re.findall(r'"([!#-\[\]-~]{2,40})"', text))
    return "".join(f'"{word}"\n' for word in sorted(words))


def prepare(target: Target, folder: Path) -> None:
    for name in ("corpus", "faults"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    kept = (path.read_bytes() for path in ROOT.glob(f"tests/fuzz/regressions/{folder.name}/*"))
    for seed in (*target.seeds(), *kept):
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    (folder / "dictionary").write_text(dictionary(target))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(program: Path, target: Target, folder: Path, seconds: int) -> int:
    """Starts again after each fault until the time is up, and gives the number of faults."""
    started, cpu_before, faults = time.monotonic(), cpu_seconds(), 0
    with (folder / "log").open("wb") as log:
        while (left := round(started + seconds - time.monotonic())) > 0 and faults < MOST_FAULTS:
            command = [
                str(program),
                str(folder / "corpus"),
                f"-dict={folder / 'dictionary'}",
                f"-artifact_prefix={folder / 'faults'}/",
                f"-max_total_time={left}",
                f"-max_len={target.max_bytes}",
                "-timeout=60",
                "-malloc_limit_mb=512",
                "-print_final_stats=1",
                "-print_funcs=0",
            ]
            faults += subprocess.run(command, stderr=log, env=ENVIRONMENT).returncode != 0
    text = (folder / "log").read_text(errors="replace")
    runs = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
    edges = max(map(int, re.findall(r" cov: (\d+)", text)), default=0)
    print(
        f"{folder.name}: {runs} inputs in {time.monotonic() - started:.0f} s "
        f"({cpu_seconds() - cpu_before:.0f} s of CPU), {edges} edges, {faults} faults"
        + (f"; see {folder / 'log'}" if faults else ""),
        flush=True,
    )
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build of the fuzz preset")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no target is named {', '.join(sorted(unknown))}")
    faults = 0
    for name in arguments.targets or TARGETS:
        folder = arguments.build / "fuzzing" / name
        prepare(TARGETS[name], folder)
        program = arguments.build / "tests/fuzz" / f"fuzz_{name}"
        faults += fuzz(program, TARGETS[name], folder, arguments.seconds)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
