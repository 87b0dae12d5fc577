"""What the machine is, and where its libraries and tools are."""

import contextlib
import importlib.util
import os
import platform
import shutil
from pathlib import Path

from .session import Failed, Session

TOOLKIT = Path("/usr/local/cuda")


def library_path(bundle: Path) -> str:
    """Where there is no toolkit, cuBLASLt and NCCL often come with PyTorch."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations or [] if wheels else []
    folders = [bundle / "lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":"), TOOLKIT / "lib64"]
    folders += [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    return ":".join(str(folder) for folder in folders if folder)


def find_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(TOOLKIT / "bin" / name)


def version_lines(session: Session) -> list[str]:
    return session.run("version", [session.files.program, "--version"]).output.splitlines()


def count_gpus(session: Session) -> int:
    return sum(line.startswith("GPU ") for line in version_lines(session))


def describe(session: Session) -> str:
    lines = version_lines(session)
    if (revision := session.files.bundle / "revision").is_file():
        lines[0] += f" at {revision.read_text().strip()}"
    pages = os.sysconf("SC_PAGE_SIZE") >> 10
    lines.append(f"{platform.platform()}, {os.cpu_count()} cores, pages of {pages} KiB")
    if tool := find_tool("nvidia-smi"):
        fields = "driver_version,power.limit,clocks.max.sm,clocks.max.memory,memory.used"
        with contextlib.suppress(Failed):  # its log is kept, and nothing depends on it
            said = session.run("nvidia-smi", [tool, f"--query-gpu={fields}", "--format=csv"])
            lines += said.output.splitlines()
    lines += [f"{key}={value}" for key, value in os.environ.items() if "OUTRIDER_CUDA_" in key]
    return "\n".join(lines)
