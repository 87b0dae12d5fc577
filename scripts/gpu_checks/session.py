"""Runs commands within one time limit, and keeps what they say and what was concluded."""

import dataclasses
import json
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


@dataclasses.dataclass
class Check:
    """`run` returns a line about what it found, or raises Failed or Skipped."""

    name: str
    run: Callable[[], str]


@dataclasses.dataclass
class Outcome:
    name: str
    status: str  # ok, FAILED or skipped
    detail: str
    seconds: float


@dataclasses.dataclass
class Session:
    program: Path
    op_tests: Path
    yardstick: Path
    conformance: Path
    configs: Path | None
    cases: list[str]
    out: Path
    deadline: float
    outcomes: list[Outcome] = dataclasses.field(default_factory=list)
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def run(
        self, name: str, command: Sequence[object], stdin: str = "", limit: float = 120, **env: str
    ) -> str:
        """The command's output. Both of its streams are kept under `name`."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Skipped("no time was left")
        words = [str(word) for word in command]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            words,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | env,
            errors="replace",
            start_new_session=True,
        ) as process:
            verdict: Exception | None = None
            try:
                output, errors = process.communicate(stdin, min(left, limit))
            except BaseException as error:
                os.killpg(process.pid, signal.SIGKILL)
                if not isinstance(error, subprocess.TimeoutExpired):
                    raise
                output, errors = process.communicate()
                verdict = Skipped("time ran out") if left < limit else Failed(f"over {limit} s")
        log = self.out / "logs" / f"{name}.txt"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(f"$ {shlex.join(words)}\n{errors}\n{output}")
        if verdict:
            raise verdict
        if process.returncode != 0:
            last = (errors.strip() or output.strip()).rpartition("\n")[2]
            raise Failed(f"exit {process.returncode}: {last[:300]} (logs/{log.name})")
        return output

    def perform(self, checks: Sequence[Check], at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self._perform, checks))

    def _perform(self, check: Check) -> None:
        start = time.monotonic()
        try:
            status, detail = "ok", check.run()
        except Skipped as reason:
            status, detail = "skipped", str(reason)
        except (Failed, OSError, LookupError, ValueError) as reason:
            status, detail = "FAILED", str(reason)
        with self.lock:
            self.outcomes.append(Outcome(check.name, status, detail, time.monotonic() - start))
            print(f"{status:8}{check.name}: {detail}", flush=True)
            # After each, so that a run that is cut off still leaves its results.
            results = [dataclasses.asdict(outcome) for outcome in self.outcomes]
            (self.out / "results.json").write_text(json.dumps(results, indent=1))
