"""Running programs and servers."""

import contextlib
import json
import shlex
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Generator, Iterator, Sequence
from typing import Any

Json = dict[str, Any]

STARTUP_SECONDS = 600


class BenchmarkError(Exception):
    """A step failed, and the message says how."""


def _failure(command: list[str], log: str) -> BenchmarkError:
    return BenchmarkError(f"{shlex.join(command)} failed:\n{log[-2000:]}")


def run(arguments: Sequence[object], requests: Sequence[Json] = ()) -> str:
    """The standard output of a program that is given `requests` as JSON lines."""
    command = [str(argument) for argument in arguments]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    try:
        done = subprocess.run(
            command, input=lines, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise _failure(command, str(error)) from error
    if done.returncode != 0:
        raise _failure(command, done.stdout + done.stderr)
    return done.stdout


def json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


class Server:
    """An OpenAI-compatible server on a loopback port."""

    def __init__(self, port: int) -> None:
        self._url = f"http://127.0.0.1:{port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def _open(self, route: str, body: Json) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self._url + route, json.dumps(body).encode(), headers)
        return self._opener.open(request)

    def post(self, route: str, body: Json) -> Json:
        with self._open(route, body) as response:
            reply: Json = json.load(response)
        return reply

    def stream(self, body: Json) -> Generator[Json, None, None]:
        """A completion's chunks as they come. The last holds its usage."""
        streaming = {**body, "stream": True, "stream_options": {"include_usage": True}}
        with self._open("/v1/completions", streaming) as response:
            yield from (json.loads(line[5:]) for line in response if line.startswith(b"data: {"))

    def complete(self, body: Json) -> Json:
        return self.post("/v1/chat/completions" if "messages" in body else "/v1/completions", body)

    def is_healthy(self) -> bool:
        try:
            self._opener.open(self._url + "/health", timeout=5).close()
        except OSError:
            return False
        return True


@contextlib.contextmanager
def serving(arguments: Sequence[object]) -> Iterator[Server]:
    """Starts a server afresh, so that its caches are empty, and stops it afterwards."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(argument) for argument in (*arguments, "--host", "127.0.0.1", "--port", port)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(port)
            deadline = time.monotonic() + STARTUP_SECONDS
            while not server.is_healthy():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise _failure(command, log.read())
                time.sleep(0.1)
            yield server
        finally:
            process.kill()
