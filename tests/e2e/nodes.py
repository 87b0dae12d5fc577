"""Starts ranks as separate nodes, and looks at their processes."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from serving import PATIENCE, wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def children_of(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return sorted(found)


def has_ended(pid):
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def tcp_sockets_of(pid):
    """(local address, local port, is it listening) for each."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            held.add(os.readlink(descriptor))
    found = set()
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in (line.split() for line in table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in held:
                address, port = fields[1].split(":")
                numbers = bytes.fromhex(address)[::-1]
                found.add((".".join(map(str, numbers)), int(port, 16), fields[3] == "0A"))
    return found


def sockets_of(pid):
    """(local address, is it listening) for each of its TCP sockets."""
    return {(address, listening) for address, _, listening in tcp_sockets_of(pid)}


class Node:
    def __init__(self, command, log_file, env=None):
        self.log_file = Path(log_file.name)
        self.process = subprocess.Popen(
            # A shell's background jobs inherit an ignored SIGINT.
            ["env", "--default-signal=INT", *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=os.environ | (env or {}),
            text=True,
            start_new_session=True,
        )

    def log(self):
        return self.log_file.read_text()

    def await_log(self, text):
        def is_there():
            ended = self.process.poll() is not None
            assert text in self.log() or not ended, self.log()
            return text in self.log()

        wait_until(is_there)

    def ends_with(self, status):
        """Its log, once it has exited with that status."""
        assert self.process.wait(PATIENCE) == status, self.log()
        return self.log()


@contextmanager
def nodes():
    """Gives a function that starts a command as a Node. None outlives the block."""
    with ExitStack() as stack:

        def start(*command, env=None):
            node = Node(command, stack.enter_context(tempfile.NamedTemporaryFile()), env)
            stack.enter_context(node.process)
            stack.callback(node.process.kill)
            return node

        yield start


def placement(node, port, ranks=2, count=2, address="127.0.0.1"):
    flags = ["-tp", ranks, "--nnodes", count, "--node-rank", node, "--threads", 1]
    flags += ["--master-addr", address, "--master-port", port]
    return flags + ["--headless"] * (node > 0)
