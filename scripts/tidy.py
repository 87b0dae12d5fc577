#!/usr/bin/env python3
"""Runs clang-tidy on every compilation of a build, except those already found clean.

A clean run leaves a stamp under ~/.cache/outrider/tidy, named by a hash of all that could change
the verdict: the tool, its settings, the flags, and the text of the source with all its headers.
The clone's own path is left out of the hash, so clones share their stamps.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outrider/tidy"
CLANG = "clang++-19"
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"  # 22 skips the system's headers


@dataclass(frozen=True)
class Compilation:
    source: Path
    folder: str
    flags: list[str]

    @staticmethod
    def from_entry(entry: dict[str, str]) -> "Compilation":
        flags = shlex.split(entry["command"])[1:]
        for option in ("-o", "-c"):
            at = flags.index(option)
            del flags[at : at + 2]
        # Warnings are the build's business, and its compiler may know others than clang does.
        return Compilation(Path(entry["file"]), entry["directory"], [*flags, "-w"])

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=False)

    def stamp(self, tool_version: bytes) -> Path:
        # Unlike plain preprocessing, this keeps comments, and so each NOLINT.
        text = self.run(CLANG, *self.flags, "-E", "-frewrite-includes", self.source)
        settings = [folder / ".clang-tidy" for folder in self.source.parents]
        parts = [tool_version, shlex.join(self.flags).encode(), text.stdout, text.stderr]
        parts += [path.read_bytes() for path in settings if path.is_file()]
        return STAMPS / hashlib.sha256(b"\0".join(parts).replace(bytes(ROOT), b"")).hexdigest()


def lint(compilation: Compilation, tool_version: bytes) -> tuple[str, str]:
    """The outcome (unchanged, clean or faulty), and what clang-tidy said about a fault."""
    stamp = compilation.stamp(tool_version)
    if stamp.exists():
        return "unchanged", ""
    done = compilation.run(CLANG_TIDY, "--quiet", compilation.source, "--", *compilation.flags)
    if done.returncode != 0:
        report = (done.stdout + done.stderr).decode(errors="replace")
        return "faulty", f"{compilation.source}:\n{report}"
    if stamp == compilation.stamp(tool_version):  # nothing was edited meanwhile
        stamp.touch()
    return "clean", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="only sources in these")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    entries = json.loads((options.build / "compile_commands.json").read_text())
    compilations = [
        compilation
        for compilation in map(Compilation.from_entry, entries)
        if compilation.source.suffix in (".cpp", ".cu")
        and any(compilation.source.resolve().is_relative_to(p.resolve()) for p in options.paths)
    ]
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, check=True).stdout
    version = version.split(b"Host CPU")[0]
    STAMPS.mkdir(parents=True, exist_ok=True)

    counts = dict.fromkeys(("unchanged", "clean", "faulty"), 0)
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for job in as_completed([pool.submit(lint, each, version) for each in compilations]):
            outcome, report = job.result()
            counts[outcome] += 1
            print(report, end="", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print("clang-tidy:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 0 if compilations and not counts["faulty"] else 1


if __name__ == "__main__":
    sys.exit(main())
