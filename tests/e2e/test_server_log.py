"""What the server's log and counters say of requests, and a log that nobody reads."""

import fcntl
import http.client
import re
import subprocess
from contextlib import closing, contextmanager

import pytest
from serving import CHAT, COMPLETIONS, PATIENCE, read_all, serve

SHORT = {"prompt": "my secret", "max_tokens": 2}


def test_every_refusal_is_logged_and_counted_without_what_was_sent(outrider, checkpoints):
    flags = ("--api-key", "right-key", "--max-body-size", "1000")
    with serve(outrider, checkpoints / "llama", *flags) as server:
        server.call(CHAT, {}, 401, headers={"x-api-key": "wrong-key"})
        server.headers["x-api-key"] = "right-key"
        server.call(COMPLETIONS, SHORT)
        server.call("/nowhere?token=secret", status=404)
        server.call(COMPLETIONS, SHORT | {"n": "my secret"}, 400)
        server.call(COMPLETIONS, b'{"prompt": "my secret', 400)
        server.call("/v1/messages", b" " * 2000, 413)
        with server.socket() as client:
            client.sendall(b"\x01 my secret\r\n\r\n")
            read_all(client)
        assert server.refusals() == {400: 3, 401: 1, 404: 1, 413: 1}
        log = server.log()
    for line in (
        f"POST {CHAT} from 127.0.0.1: 401: Unauthorized",
        "GET /nowhere from 127.0.0.1: 404: no such route",
        f"POST {COMPLETIONS} from 127.0.0.1: 400: n: expected an integer",
        "POST /v1/messages from 127.0.0.1: 413: the body is larger",
        "A request from 127.0.0.1: 400: malformed HTTP",
    ):
        assert line in log
    assert "secret" not in log and "-key" not in log and ": 200" not in log


def test_at_the_debug_level_every_request_has_a_line(outrider, checkpoints):
    with serve(outrider, checkpoints / "llama", "--log-level", "debug") as server:
        server.complete(**SHORT)
        server.stream(COMPLETIONS, **SHORT)
        assert server.log().count(f"POST {COMPLETIONS} from 127.0.0.1: 200 in ") == 2
        assert "secret" not in server.log()


def test_a_flood_of_refusals_is_counted_and_a_line_cannot_be_reordered(outrider, checkpoints):
    with serve(outrider, checkpoints / "llama") as server:
        with server.socket() as client:
            client.sendall(
                "GET /a\u202eb HTTP/1.1\r\n\r\n".encode() * 999 + b"GET /c HTTP/1.0\r\n\r\n"
            )
            read_all(client)
        assert server.refusals() == {404: 1000}
        assert "GET /a\\u202eb" in server.log() and "only counted" in server.log()
        assert server.log().count(": 404: ") < 1000


@contextmanager
def piped_server(outrider, checkpoints):
    """The log's pipe, and a function that gives a request's status."""
    command = [outrider, "serve", checkpoints / "llama", "--port", "0", "--threads", "1"]
    with subprocess.Popen([*command, "--log-level", "debug"], stderr=subprocess.PIPE) as process:
        try:
            found = (re.search(rb"Listening on .*:(\d+)", line) for line in process.stderr)
            port = int(next(filter(None, found))[1])
            with closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:

                def status():
                    client.request("GET", "/health")
                    with client.getresponse() as response:
                        return response.status

                yield process.stderr, status
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_the_logs_reader_may_go(outrider, checkpoints):
    with piped_server(outrider, checkpoints) as (pipe, status):
        pipe.close()
        assert [status(), status()] == [200, 200]


@pytest.mark.parametrize("resumes", [False, True])
def test_the_logs_reader_may_stall(outrider, checkpoints, resumes):
    with piped_server(outrider, checkpoints) as (pipe, status):
        size = fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 16384)
        assert {status() for _ in range(size // 40)} == {200}
        if resumes:
            pipe.read1(size)
            assert status() == 200
            assert any(b"lines of the log were dropped" in line for line in pipe)
