"""What the checks found, as one archive that can be attached to a bug report."""

import dataclasses
import enum
import io
import json
import tarfile
import threading
import time
from collections import Counter
from pathlib import Path


class Status(str, enum.Enum):
    OK = "ok"
    FAILED = "FAILED"
    SKIPPED = "skipped"  # it should have run
    ABSENT = "absent"  # this machine lacks something optional


@dataclasses.dataclass
class Outcome:
    name: str
    status: Status
    detail: str
    seconds: float
    is_routine: bool  # if it passed, the summary only counts it


class Report:
    """Any thread may add to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._outcomes: list[Outcome] = []
        self._logs: dict[str, str] = {}
        self._lock = threading.RLock()

    def keep_log(self, name: str, text: str) -> None:
        with self._lock:
            self._logs[name] = text

    def add(self, outcome: Outcome) -> None:
        with self._lock:
            self._outcomes.append(outcome)
            first_line = outcome.detail.partition("\n")[0]
            print(f"{outcome.status.value:8}{outcome.name}: {first_line}", flush=True)
            self.save(is_complete=False)  # so that a run that is killed leaves its results

    def passed(self) -> bool:
        return all(outcome.status in (Status.OK, Status.ABSENT) for outcome in self._outcomes)

    def summary(self, is_complete: bool) -> str:
        """Markdown. Checks that were left out for the same reason share a line."""
        counts = Counter(outcome.status for outcome in self._outcomes)
        verdict = "Cut off" if not is_complete else "Passed" if self.passed() else "Did not pass"
        tally = ", ".join(f"{counts[status]} {status.value.lower()}" for status in Status)
        lines = ["# outrider's GPU checks", "", f"**{verdict}:** {tally}."]
        for status, heading in (
            (Status.FAILED, "Failures"),
            (Status.OK, "Results"),
            (Status.SKIPPED, "Skipped"),
            (Status.ABSENT, "Not possible on this machine"),
        ):
            names: dict[str, list[str]] = {}
            for outcome in self._outcomes:
                if outcome.status == status and not (status == Status.OK and outcome.is_routine):
                    names.setdefault(outcome.detail, []).append(outcome.name)
            if names:
                lines += ["", f"## {heading}", ""]
            for detail, alike in names.items():
                lines.append(f"- **{', '.join(alike)}:** " + detail.replace("\n", "\n  - "))
        return "\n".join(lines) + "\n"

    def save(self, is_complete: bool) -> None:
        with self._lock:
            results = [dataclasses.asdict(outcome) for outcome in self._outcomes]
            members = {
                "summary.md": self.summary(is_complete),
                "results.json": json.dumps(results, indent=1),
            } | {f"logs/{name}": text for name, text in self._logs.items()}
            folder = self.path.name.removesuffix(".tar.gz")
            unfinished = self.path.with_suffix(".part")
            with tarfile.open(unfinished, "w:gz", compresslevel=1) as archive:
                for name, text in members.items():
                    data = text.encode(errors="replace")
                    entry = tarfile.TarInfo(f"{folder}/{name}")
                    entry.size, entry.mtime = len(data), int(time.time())
                    archive.addfile(entry, io.BytesIO(data))
            unfinished.replace(self.path)
