"""Nodes meet in any order, and those that differ or never come are refused by name."""

import json
import shutil
import socket
from contextlib import ExitStack

import pytest
from commands import as_lines, generate, greedy, run
from editable import Editable
from nodes import children_of, free_port, nodes, placement, sockets_of, tcp_sockets_of
from serving import PATIENCE, Server, wait_until

REQUEST = greedy(list(range(100, 120)), logprobs=0)
GENERATE = ("generate", "--input", "-", "--json")


@pytest.fixture
def start():
    with nodes() as start:
        yield start


@pytest.fixture(scope="module")
def model(checkpoints):
    return checkpoints / "llama"


def answer_of(leader):
    reply = json.loads(leader.process.communicate(as_lines([REQUEST]), PATIENCE)[0])
    leader.ends_with(0)
    return reply["token_logprobs"]


@pytest.mark.parametrize(("first", "ranks"), [(0, 2), (1, 2), (1, 4)])
def test_any_order_gives_the_bits_of_one_machine(outrider, model, start, first, ranks):
    port, started = free_port(), {}
    for node in (first, 1 - first):
        started[node] = start(outrider, *GENERATE, model, *placement(node, port, ranks))
        if node == first:
            started[node].await_log("Waiting up to")
    (local,) = generate(outrider, model, [REQUEST], "-tp", ranks, "--threads", 1)
    assert answer_of(started[0]) == local["token_logprobs"]
    assert "following node 0" in started[1].ends_with(0)


def listeners_of(*started):
    """The address and port of each listener of these nodes' ranks."""
    firsts = [node.process.pid for node in started]
    ranks = firsts + [pid for first in firsts for pid in children_of(first)]
    return {(at, port) for pid in ranks for at, port, listens in tcp_sockets_of(pid) if listens}


def test_ranks_listen_on_the_address_given_and_only_until_they_meet(outrider, model, start):
    port = free_port()

    def start_node(node):
        flags = placement(node, port, ranks=4, address="127.0.0.2")
        return start(outrider, "serve", model, "--port", 0, *flags)

    leader = start_node(0)
    leader.await_log("Waiting up to")
    waiting = listeners_of(leader)
    assert ("127.0.0.2", port) in waiting
    assert {address for address, _ in waiting} == {"127.0.0.2"}
    follower = start_node(1)
    server = Server(leader.process, leader.log_file)
    assert listeners_of(leader, follower) == {("127.0.0.1", server.port)}


def test_one_machines_ranks_keep_to_loopback_whatever_the_master(outrider, model, start):
    flags = ("-tp", 2, "-dp", 2, "--master-addr", "127.0.0.2", "--threads", 1)
    leader = start(outrider, "serve", model, "--port", 0, *flags)
    server = Server(leader.process, leader.log_file)
    assert listeners_of(leader) == {("127.0.0.1", server.port)}
    assert {address for address, _ in sockets_of(leader.process.pid)} == {"127.0.0.1"}


def test_strangers_on_the_master_port_do_no_harm(outrider, model, start):
    port = free_port()
    leader = start(outrider, *GENERATE, model, *placement(0, port))
    wait_until(lambda: sockets_of(leader.process.pid))
    assert sockets_of(leader.process.pid) == {("127.0.0.1", True)}
    greetings = [b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 5000, b"outrider ranks1\0" + b"\xff" * 20]
    with ExitStack() as open_sockets:
        for greeting in [*greetings, b"outrider", *[b""] * 80]:
            stranger = socket.create_connection(("127.0.0.1", port), PATIENCE)
            open_sockets.enter_context(stranger).sendall(greeting)
        follower = start(outrider, *GENERATE, model, *placement(1, port))
        assert answer_of(leader)
    follower.ends_with(0)


@pytest.mark.parametrize(("node", "awaited"), [(0, "node 1"), (1, "node 0")])
def test_a_node_that_never_comes_is_a_time_out(outrider, model, node, awaited):
    flags = [*placement(node, free_port(), ranks=4), "--startup-timeout", 0.5]
    log = run(outrider, "serve", model, "--port", 0, *flags, status=1).stderr
    assert "timed out after 0.5 s waiting for" in log
    assert awaited in log or node == 0  # whose own second rank may be later still
    assert ("no other machine can reach" in log) == (node == 0)


def other_weights(model, folder):
    copy = Editable(model, folder)
    dtype, shape, body = copy.tensors["model.layers.1.mlp.down_proj.weight"]
    copy.tensors["model.layers.1.mlp.down_proj.weight"] = [dtype, shape, body[:-2] + b"\1\0"]
    return copy.save()


@pytest.mark.parametrize(
    "difference",
    [
        "the weights in the model's model.safetensors",
        "config.json: rms_norm_eps",
        "the build of outrider",
        "OUTRIDER_ISA",
        "--dtype: bfloat16 on rank 0, float32 on rank 1",
        "--quantization",
        "--drafter",
        "--tensor-parallel-size",
    ],
)
def test_ranks_that_differ_are_refused(outrider, model, start, tmp_path, difference):
    model = Editable(model, tmp_path / "same").save()
    port = free_port()
    program, files, flags, env = outrider, model, placement(1, port), {}
    if difference.startswith("the weights"):
        files = other_weights(model, tmp_path / "other")
    elif difference.startswith("config"):
        files = Editable(model, tmp_path / "other").set("rms_norm_eps", 0.01).save()
    elif difference.startswith("the build"):
        program = shutil.copy(outrider, tmp_path)
        with open(program, "ab") as copy:
            copy.write(b"\0")
    elif difference == "OUTRIDER_ISA":
        env = {"OUTRIDER_ISA": "scalar"}
    else:
        flag = difference.split(":")[0]
        values = {"--dtype": "float32", "--quantization": "int8", "--drafter": model}
        flags += [flag, values.get(flag, 4)]
    leader = start(outrider, "serve", model, "--port", 0, *placement(0, port))
    follower = start(program, "serve", files, *flags, env=env)
    assert difference in leader.ends_with(1)
    assert difference in follower.ends_with(1)


def test_two_nodes_of_one_number_are_refused(outrider, checkpoints, start):
    port = free_port()
    command = (outrider, "serve", checkpoints / "llama", "--port", 0)
    for node in [start(*command, *placement(n, port, ranks=4, count=4)) for n in (0, 1, 1)]:
        assert "two nodes have --node-rank 1" in node.ends_with(1)


def test_the_node_with_the_least_memory_sets_the_context(outrider, model, start):
    port = free_port()
    start(outrider, "serve", model, *placement(1, port), "--kv-cache-memory", "64K")
    leader = start(outrider, "serve", model, "--port", 0, *placement(0, port))
    server = Server(leader.process, leader.log_file)
    context = server.call("/v1/models")["data"][0]["max_model_len"]
    assert f"rank 1 holds a context of only {context} tokens" in leader.log()
    reply = server.complete(**greedy([5] * (context - 4), 4))
    assert reply["usage"]["total_tokens"] == context


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        (["-tp", 3, "--nnodes", 2], 2, "cannot share"),
        (["-tp", 2, "--nnodes", 2, "--node-rank", 2], 2, "--node-rank"),
        (["-tp", 2, "-n", 2, "-r", 2], 2, "2 is not below --nnodes 2"),
        (["-tp", 2, "--headless"], 2, "--headless"),
        (["-tp", 2, "--nnodes", 2, "--master-addr", "0.0.0.0"], 1, "every interface"),
    ],
)
def test_flags_that_cannot_work(outrider, model, flags, status, text):
    flags = [*flags, "--master-port", free_port()]
    assert text in run(outrider, "serve", model, "--port", 0, *flags, status=status).stderr
