"""Keys, CORS, limits, clients that misbehave, and shutting down."""

import json
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from caps import capped
from serving import (
    CHAT,
    COMPLETIONS,
    HELLO,
    PATIENCE,
    events_of,
    post_text,
    read_all,
    serve,
    wait_until,
)

SHORT = {"prompt": [20, 21], "max_tokens": 2, "ignore_eos": True}
ENDLESS = SHORT | {"max_tokens": 200_000, "stream": True}
ROOMY = ("--hf-overrides", '{"max_position_embeddings": 262144}', "--drafter", "none")


@pytest.fixture(scope="module")
def start(outrider, checkpoints):
    return lambda *flags, **options: serve(
        outrider, checkpoints / "llama", *ROOMY, *flags, **options
    )


@pytest.fixture(scope="module")
def server(start):
    with start("--max-body-size", "2000000") as running:
        yield running


def exchange(server, text):
    with server.socket() as client:
        client.sendall(text)
        return read_all(client)


def wait_for_running(server, count):
    wait_until(lambda: server.metrics()["num_requests_running"] == count)


def test_keys_guard_every_route_but_four_and_stay_out_of_the_log(start):
    with start("--api-key", "first-key", "second-key", "--log-interval", "0.02") as server:
        for path in ("/", "/health", "/ping", "/metrics"):
            with server.open(path) as response:
                assert response.status == 200
        for path in ("/version", "/v1/models", "/tokenize", CHAT, "/v1/messages", "/nowhere"):
            assert server.call(path, {}, 401) == {"error": "Unauthorized"}
        for wrong in ("Bearer first", "Bearer first-keyfirst-key", "Bearer ", "first-key"):
            server.call("/v1/models", status=401, headers={"Authorization": wrong})
        server.call(CHAT, method="OPTIONS")
        server.call("/v1/models", headers={"x-api-key": "first-key"})
        server.headers["Authorization"] = "bearer second-key"
        server.complete(prompt="my secret")
        server.call(COMPLETIONS, b'{"prompt": "my secret', 400)
        wait_until(lambda: "tokens per round" in server.log())
        assert "secret" not in server.log() and "-key" not in server.log()


def test_the_key_may_come_from_the_environment(start):
    with start(env={"VLLM_API_KEY": "k"}) as server:
        server.call("/v1/models", status=401)
        server.call("/v1/models", headers={"Authorization": "Bearer k"})


def test_cors_is_closed_but_to_listed_origins(server, start):
    def allowed(server, origin, method):
        headers = {"Origin": origin, "Access-Control-Request-Headers": "authorization"}
        with server.open(COMPLETIONS, SHORT | {"stream": True}, headers, method) as response:
            return response.getheader("Access-Control-Allow-Origin")

    with start("--allowed-origins", '["https://app.example"]') as listed:
        for method in ("OPTIONS", "POST"):
            assert allowed(server, "https://app.example", method) is None
            assert allowed(listed, "https://app.example", method) == "https://app.example"
            assert allowed(listed, "https://app.example.net", method) is None
    form = {"Origin": "https://app.example", "Content-Type": "text/plain"}
    server.call(COMPLETIONS, SHORT, 403, headers=form)


def test_a_large_body_is_refused_before_it_is_sent_or_after(server):
    head = f"POST {CHAT} HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n".encode()
    with capped(server.process, seconds=1, mebibytes=16):
        assert exchange(server, head).startswith(b"HTTP/1.1 413 ")
        assert "2000000" in server.call(CHAT, b" " * 30_000_000, 413)["error"]["message"]
        server.call(CHAT, iter([b" " * 500_000] * 60), 413)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"GET / HTTP/1.1\r\nCookie: " + b"c" * 100_000 + b"\r\n\r\n", 431),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 100_000 + b"\r\n", 431),
    ],
    ids=range(5),
)
def test_bad_http(server, text, status):
    with capped(server.process, seconds=1, mebibytes=8):
        assert exchange(server, text).startswith(b"HTTP/1.1 %d " % status)


def test_the_corners_of_http(server):
    closing = "Connection: close\r\n"
    pipelined = (
        post_text(SHORT) + post_text(SHORT | {"stream": True}) + post_text(SHORT, more=closing)
    )
    assert exchange(server, pipelined).count(b"HTTP/1.1 200 OK") == 3
    assert exchange(server, post_text(SHORT | {"stream": True}, "1.0")).endswith(b"[DONE]\n\n")
    assert exchange(server, f"HEAD / HTTP/1.1\r\n{closing}\r\n".encode()).endswith(b"\r\n\r\n")
    assert server.call(COMPLETIONS, iter([b"\xef\xbb\xbf", json.dumps(SHORT).encode()]))["choices"]

    head, body = post_text(SHORT, more=f"Expect: 100-continue\r\n{closing}").split(b"\r\n\r\n")
    with server.socket() as client:
        client.sendall(head + b"\r\n\r\n")
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert read_all(client).startswith(b"HTTP/1.1 200 OK")


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_frees_the_request(server, stream):
    wait_for_running(server, 0)
    aborted = server.metrics()["request_success_total", "abort"]
    with server.socket() as client:
        client.sendall(post_text(ENDLESS | {"stream": stream, "n": 2}))
        wait_for_running(server, 2)
    wait_for_running(server, 0)
    metrics = server.metrics()
    assert metrics["request_success_total", "abort"] == aborted + 2
    assert metrics["kv_cache_running_usage_perc"] == 0


def test_idle_clients_hold_nobody_up(server):
    with ExitStack() as clients:
        for _ in range(300):
            clients.enter_context(server.socket()).sendall(post_text(SHORT)[:-1])
        assert server.complete(**SHORT)["choices"]


def test_a_slow_schema_holds_nobody_up(server):
    words = {
        f"key{i}": {"type": "string", "pattern": f"^[a-z]{{1,{2000 + i}}}$"} for i in range(80)
    }
    schema = {"type": "object", "properties": words}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.complete, **SHORT, structured_outputs={"json": schema})
        answered = 0
        while not slow.done():
            server.complete(**SHORT, structured_outputs={"choice": [str(answered)]})
            answered += 1
    assert slow.result()["choices"] and answered > 3


def test_idle_time_is_limited(start):
    with start("--idle-timeout", "0.5") as server, capped(server.process, seconds=1, mebibytes=8):
        assert exchange(server, b"") == b""
        assert exchange(server, post_text(SHORT)[:20]).startswith(b"HTTP/1.1 408 ")
        assert exchange(server, post_text(SHORT)[:-1]).startswith(b"HTTP/1.1 408 ")


@pytest.mark.parametrize(
    "start_of_request",
    [b"GET / HTTP/1.1\r\nA: ", post_text("a" * 900_000)[:-9999]],
    ids=["head", "body"],
)
def test_a_trickle_does_not_keep_a_request_open(start, start_of_request):
    with start("--idle-timeout", "0.5") as server, server.socket() as client:
        client.sendall(start_of_request)
        wait_until(lambda: client.send(b"a") and select.select([client], [], [], 0.05)[0])
        assert client.recv(100).startswith(b"HTTP/1.1 408 ")


def test_stalled_uploads_take_no_memory_from_the_work_of_others(start):
    modest = SHORT | {"user": "a" * 20_000}
    with start("--max-body-size", "100000") as server, ExitStack() as clients:
        for _ in range(150):
            clients.enter_context(server.socket()).sendall(post_text("a" * 99_990)[:-1])
        wait_until(lambda: 503 in server.refusals())
        assert server.complete(**modest)["choices"]


def test_a_reader_that_stalls_holds_nobody_up_and_is_dropped(start):
    wordy = {"logprobs": 20, "return_tokens_as_token_ids": True, "n": 16, "max_tokens": 12_000}
    with (
        start("--idle-timeout", "2") as server,
        capped(server.process, seconds=30, mebibytes=192),
        server.stalled_reader(ENDLESS | wordy),
    ):
        wait_for_running(server, 16)
        wait_until(
            lambda: server.complete(**SHORT) and not server.metrics()["num_requests_running"]
        )
        assert server.metrics()["request_success_total", "abort"] == 16


def test_a_full_queue_turns_requests_away_cheaply(start):
    with (
        start("--max-queued-seqs", "2") as server,
        server.open(COMPLETIONS, ENDLESS | {"n": 2}),
        capped(server.process, seconds=30, mebibytes=32),  # the running request takes time too
    ):
        for _ in range(100):
            assert "queue is full" in server.call(COMPLETIONS, SHORT, 503)["error"]["message"]


def test_waiting_streams_are_kept_alive_and_a_full_queue_is_503(start):
    flags = ("--max-num-seqs", "1", "--max-queued-seqs", "3", "--keep-alive-interval", "0.02")
    chat = {"messages": HELLO, "max_tokens": 2, "stream": True}
    with start(*flags) as server, ExitStack() as waiting:
        with server.open(COMPLETIONS, ENDLESS):
            wait_for_running(server, 1)
            ours = waiting.enter_context(server.open(CHAT, chat))
            theirs = waiting.enter_context(server.open("/v1/messages", chat))
            assert b": keep-alive\n" in ours and b"event: ping\n" in theirs
            assert server.call(COMPLETIONS, SHORT, 503)["error"]["code"] == 503
            wait_until(lambda: server.metrics()["num_requests_waiting"] == 2)
        assert list(events_of(ours))[-1] == "[DONE]"
        assert list(events_of(theirs))[-1] == {"type": "message_stop"}
        assert server.complete(**SHORT)["choices"]


def test_sigterm_lets_running_requests_finish(start):
    with start("--max-num-seqs", "1") as server, server.socket() as idle, ExitStack() as first:
        first.enter_context(server.open(COMPLETIONS, ENDLESS))
        with server.open(COMPLETIONS, SHORT | {"stream": True}) as queued:
            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.socket()
            first.close()
            *_, last, done = events_of(queued)
        assert (last["choices"][0]["finish_reason"], done) == ("length", "[DONE]")
        assert server.process.wait(PATIENCE) == 0


def test_at_the_drains_deadline_every_request_is_told(start):
    with (
        start("--shutdown-timeout", "0.1") as server,
        server.open(COMPLETIONS, ENDLESS) as stream,
        server.socket() as whole,
        server.socket() as unfinished,
    ):
        unfinished.sendall(post_text(SHORT)[:-1])
        whole.sendall(post_text(ENDLESS | {"stream": False}))
        wait_for_running(server, 2)
        server.process.terminate()
        *_, last, done = events_of(stream)
        assert (last["error"]["code"], done) == (503, "[DONE]")
        for client in (whole, unfinished):
            reply = read_all(client)
            assert reply.startswith(b"HTTP/1.1 503 ") and b"shutting down" in reply
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("seconds", "signals"), [("0", 1), ("9999", 2)])
def test_work_that_cannot_be_cancelled_does_not_delay_the_exit(start, seconds, signals):
    slow = "{% for _ in range(99) %}" * 5 + "{% endfor %}" * 5
    with (
        start("--shutdown-timeout", seconds, "--chat-template", slow) as server,
        ExitStack() as clients,
    ):
        for _ in range(40):
            client = clients.enter_context(server.socket())
            client.sendall(post_text({"messages": HELLO}, path="/tokenize"))
        wait_until(lambda: len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) > 20)
        for _ in range(signals):
            server.process.send_signal(signal.SIGINT)
            wait_until(lambda: "Shutting down" in server.log())
        assert server.process.wait(PATIENCE) == 0
        assert "template" not in server.log().partition("Shutting down")[2]


def test_a_port_in_use_is_named(server, outrider, checkpoints):
    command = [outrider, "serve", checkpoints / "llama", "--port", str(server.port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and f"port {server.port}" in done.stderr


def test_a_short_soak(outrider, checkpoints):
    script = Path(__file__).parents[2] / "benchmarks/soak.py"
    load = ("--program", outrider, "--clients", "16", "--seconds", "3", "--requests", "5")
    flags = ("--threads", "1", "--kv-cache-memory", "1M")
    # Three seconds say nothing about growth, and a sanitizer keeps freed memory for a while.
    command = [sys.executable, script, checkpoints / "llama", *load, "--max-growth", "inf"]
    done = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
