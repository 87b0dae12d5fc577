"""What has been measured so far, kept on disk so that an interrupted run can go on."""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path

from versus.process import Json


@dataclass
class Row:
    """One line of the report."""

    label: str
    unit: str
    ours: float
    peer: float | None = None
    note: str = ""


class Store:
    def __init__(self, path: Path, redo: list[str]) -> None:
        """Measurements of the engines named in `redo` are taken again, once."""
        self._path = path
        self.data: Json = {"machine": {}, "sections": {}, "measurements": {}}
        if path.exists():
            self.data = json.loads(path.read_text())
        self._redo = redo
        self._fresh: set[str] = set()
        self._used: list[str] = []

    def measure(self, engine: str, label: str, inputs: object, take: Callable[[], Json]) -> Json:
        """The result of `take`, which is called unless these very inputs were measured before."""
        digest = hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()[:12]
        key = f"{engine} {label} #{digest}"
        measurements = self.data["measurements"]
        if key not in measurements or (engine in self._redo and key not in self._fresh):
            start = time.monotonic()
            result = take()
            now = datetime.now(timezone.utc).isoformat(timespec="seconds")
            measurements[key] = {"time": now, "result": result}
            self._fresh.add(key)
            self._save()
            print(f"  {time.monotonic() - start:6.1f} s  {engine} {label}", file=sys.stderr)
        self._used.append(key)
        found: Json = measurements[key]["result"]
        return found

    def run_section(self, name: str, title: str, section: Callable[[], list[Row]]) -> None:
        self._used = []
        rows = [asdict(row) for row in section()]
        self.data["sections"][name] = {"title": title, "rows": rows, "measurements": self._used}
        self._save()

    def _save(self) -> None:
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(self.data, indent=1) + "\n")
        partial.replace(self._path)
