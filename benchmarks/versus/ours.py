"""Measuring outrider."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from versus.process import BenchmarkError, Json, json_lines, run
from versus.store import Store

PLAIN = ("--drafter", "none")


class Outrider:
    def __init__(self, program: Path, threads: int, store: Store) -> None:
        if not program.is_file():
            raise BenchmarkError(f"{program} is missing: run `make`, or give --program")
        self._program = program
        self._build = hashlib.sha256(program.read_bytes()).hexdigest()
        self._threads = threads
        self._store = store

    def command(self, name: str, model: object, flags: Sequence[object]) -> list[object]:
        return [self._program, name, model, "--threads", self._threads, *flags]

    def measure(self, label: str, inputs: object, take: Callable[[], Json]) -> Json:
        """Another build of the program is measured afresh."""
        return self._store.measure("outrider", label, [self._build, inputs], take)

    def bench(
        self, label: str, model: object, flags: Sequence[object], requests: Sequence[Json] = ()
    ) -> Json:
        """The figures of `outrider bench`."""
        command = self.command("bench", model, [*flags, "--json"])
        command += ["--input", "-"] if requests else []
        return self.measure(label, [command, requests], lambda: json.loads(run(command, requests)))

    def generate(self, model: object, flags: Sequence[object], requests: list[Json]) -> list[Json]:
        command = self.command("generate", model, [*flags, "--input", "-", "--json"])
        return json_lines(run(command, requests))
