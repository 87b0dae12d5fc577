"""The limits of the master port, on loopback."""

import select
import socket
import struct
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from caps import MIB, capped
from nodes import free_port, nodes, placement, sockets_of
from serving import PATIENCE, wait_until

MAX_BODY = 8 * MIB
MAX_STRANGERS = 64


def header(body_bytes):
    return struct.pack("=16siiiII", b"outrider ranks1", 1, 2, 2, 0, body_bytes)


def await_drop(connection):
    with suppress(ConnectionResetError):
        while connection.recv(1 << 16):
            pass


def is_kept(connection):
    return not select.select([connection], [], [], 0)[0]


@pytest.fixture
def start(outrider, checkpoints):
    """Starts one node of two."""
    command = (outrider, "serve", checkpoints / "llama", "--port", 0)
    with nodes() as start:
        yield lambda node, port: start(*command, *placement(node, port))


@pytest.fixture
def call(outrider, start):
    """Connects to a node 0 that waits for node 1, must stay small, and must start afterwards."""
    port = free_port()
    leader = start(0, port)
    wait_until(lambda: sockets_of(leader.process.pid))
    program = SimpleNamespace(pid=leader.process.pid, args=[outrider])
    with ExitStack() as stack:
        with capped(program, seconds=2, mebibytes=64):
            address = ("127.0.0.1", port)
            yield lambda: stack.enter_context(socket.create_connection(address, PATIENCE))
        start(1, port)
        leader.await_log("Listening")


def test_node_0_drops_a_message_that_is_too_long(call):
    longest = call()
    longest.sendall(header(MAX_BODY) + bytes(MAX_BODY - 1))
    for announced, sent in [(MAX_BODY + 1, 0), (2**32 - 1, 0), (10, 11)]:
        caller = call()
        caller.sendall(header(announced) + bytes(sent))
        await_drop(caller)
    assert is_kept(longest)


def test_node_0_drops_the_oldest_strangers(call):
    strangers = [call() for _ in range(10 * MAX_STRANGERS)]
    for stranger in strangers[:-MAX_STRANGERS]:
        await_drop(stranger)
    *others, newest = strangers[-MAX_STRANGERS:]
    newest.sendall(b"not a rank")
    await_drop(newest)  # so node 0 has seen them all
    assert all(map(is_kept, others))


def test_a_node_drops_an_answer_that_is_too_long_and_calls_again(start):
    with socket.create_server(("127.0.0.1", 0)) as master:
        master.settimeout(PATIENCE)
        follower = start(1, master.getsockname()[1])
        with master.accept()[0] as first:
            first.settimeout(PATIENCE)
            first.sendall(header(MAX_BODY + 1))
            await_drop(first)
        with master.accept()[0] as second:
            second.sendall(header(MAX_BODY) + bytes(MAX_BODY))
            assert "damaged answer" in follower.ends_with(1)  # the longest is read to its end
