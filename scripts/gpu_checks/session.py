"""Runs commands within one time limit, and reports what they say and what was concluded."""

import dataclasses
import json
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from .report import Outcome, Report, Status

Json = dict[str, Any]

LONGEST_LOG = 200_000  # characters of one stream; a sanitizer can write without end
# As outrider, the conformance script and GoogleTest write one.
FAULT_LINE = re.compile(r"^(?:[\d:]+ error:|FAIL|\[  FAILED  \]) (.*)", re.MULTILINE)


class Failed(Exception):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output  # both streams of the command at fault


class Skipped(Exception):
    """The check should have run, so the whole run does not pass."""


class Absent(Exception):
    """This machine lacks something that the checks can do without."""


class Check(NamedTuple):
    """`run` returns what it found, or raises one of the three above."""

    name: str
    run: Callable[[], str]
    is_routine: bool = False  # passing is all that it has to say


class Files(NamedTuple):
    bundle: Path
    program: Path
    op_tests: Path
    conformance: Path
    shapes: Path


class Said(NamedTuple):
    output: str
    errors: str


def clipped(text: str) -> str:
    half = LONGEST_LOG // 2
    return text if len(text) <= LONGEST_LOG else f"{text[:half]}\n[...]\n{text[-half:]}"


def complaint(output: str, errors: str) -> str:
    """The first line that names a fault, or else the last line."""
    found = FAULT_LINE.search(f"{errors}\n{output}")
    last = (errors.strip() or output.strip()).rpartition("\n")[2]
    return (found[1] if found else last)[:500]


def json_lines(text: str) -> list[Json]:
    # Not splitlines(): it also cuts at characters that JSON text may hold unescaped.
    return [json.loads(line) for line in text.split("\n") if line]


def switches_off_already() -> list[str]:
    return os.environ.get("OUTRIDER_CUDA_DISABLE", "").replace(",", " ").split()


@dataclasses.dataclass
class Session:
    files: Files
    cases: list[str]  # globs
    scratch: Path
    library_path: str
    deadline: float
    report: Report
    # Words of OUTRIDER_CUDA_DISABLE for every command: the user's, then the smoke test's.
    disabled: list[str] = dataclasses.field(default_factory=switches_off_already)

    def run(
        self,
        name: str,
        command: Sequence[object],
        stdin: str = "",
        limit: float = 180,
        disable: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> Said:
        """Both of the command's streams are kept under `name`. `limit` is in seconds."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Skipped("time ran out")
        words = [str(word) for word in command]
        settings = {
            "LD_LIBRARY_PATH": self.library_path,
            "OUTRIDER_CUDA_DISABLE": ",".join(dict.fromkeys([*self.disabled, *disable])),
            **(env or {}),
        }
        pipe = subprocess.PIPE
        with subprocess.Popen(
            words,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | settings,
            errors="replace",
            start_new_session=True,
        ) as process:
            is_late = False
            try:
                output, errors = process.communicate(stdin, min(left, limit))
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, errors = process.communicate()
                is_late = True
        line = shlex.join([f"{key}={value}" for key, value in settings.items() if value] + words)
        self.report.keep_log(f"{name}.txt", f"$ env {line}\n{clipped(errors)}\n{clipped(output)}")
        if is_late and left < limit:
            raise Skipped("time ran out")
        if is_late:
            raise Failed(f"no end after {limit} s (logs/{name}.txt)")
        if process.returncode != 0:
            reason = f"exit {process.returncode}: {complaint(output, errors)} (logs/{name}.txt)"
            raise Failed(reason, errors + output)
        return Said(output, errors)

    def generate(
        self, name: str, model: Path, requests: Sequence[Json], *flags: object, **how: Any
    ) -> tuple[list[Json], str]:
        """The replies and the log. `how` is as for run()."""
        command = [self.files.program, "generate", model, "--device", "cuda"]
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        said = self.run(name, [*command, "--input", "-", "--json", *flags], lines, **how)
        return json_lines(said.output), said.errors

    def perform(self, checks: Sequence[Check], at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self._perform, checks))

    def _perform(self, check: Check) -> None:
        start = time.monotonic()
        try:
            status, detail = Status.OK, check.run()
        except Absent as reason:
            status, detail = Status.ABSENT, str(reason)
        except Skipped as reason:
            status, detail = Status.SKIPPED, str(reason)
        except Failed as reason:
            status, detail = Status.FAILED, str(reason)
        except Exception as error:  # a check that breaks must not cost the others their turn
            status, detail = Status.FAILED, f"{type(error).__name__}: {error}"
        seconds = round(time.monotonic() - start, 2)
        self.report.add(Outcome(check.name, status, detail, seconds, check.is_routine))
