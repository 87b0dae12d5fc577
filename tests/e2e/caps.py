"""Runs the program under caps on processor time and memory, which a busy machine does not move."""

import os
import re
import resource
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

MIB = 1 << 20


@cache
def slowdown(program):
    """A sanitizer multiplies the time, and its memory says nothing of the program's."""
    return 20 if re.search(rb"__[at]san_init", Path(program).read_bytes()) else 1


def run_capped(program, command, *arguments, seconds, mebibytes, stdin=""):
    """The exit status, the output and the processor time. Passing a cap ends the process."""

    def set_caps():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds * slowdown(program),) * 2)
        if slowdown(program) == 1:
            resource.setrlimit(resource.RLIMIT_DATA, (int(mebibytes * MIB),) * 2)

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [program, command, "--threads", "1", "--kv-cache-memory", "16M", *map(str, arguments)],
        input=stdin.encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=set_caps,
        timeout=600,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    output = done.stdout.decode(errors="replace")
    return SimpleNamespace(status=done.returncode, output=output, seconds=spent)


@contextmanager
def capped(process, seconds, mebibytes):
    """Fails if a running process spends more within the block. Gives the time when it ends."""
    folder = Path(f"/proc/{process.pid}")

    def spent():
        user, system = (folder / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) / 1024

    (folder / "clear_refs").write_text("5")  # the peak starts again from here
    started, held, cost = spent(), peak(), SimpleNamespace()
    yield cost
    cost.seconds, factor = spent() - started, slowdown(process.args[0])
    assert cost.seconds <= seconds * factor
    assert factor > 1 or peak() - held <= mebibytes


def assert_linear(usual_seconds, tenfold_seconds):
    """Growth with the square would give a hundred times. The constant covers a clock's tick."""
    assert tenfold_seconds <= 25 * usual_seconds + 0.25
