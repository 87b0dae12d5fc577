"""Starts `outrider serve` on a free loopback port, and talks to it."""

import http.client
import json
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

PATIENCE = 120  # seconds; only a broken server takes this long
CHAT_FLAGS = (
    *("--chat-template", str(Path(__file__).with_name("chat_template.jinja"))),
    *("--reasoning-parser", "qwen3", "--tool-call-parser", "hermes"),
)
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello there"}]

# Random weights can only be made to say something definite by a grammar with few ways through it.
WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Köln"]}, "metric": {"type": "boolean"}},
    "required": ["city", "metric"],
    "additionalProperties": False,
}


def is_weather(value):
    return value in [{"city": c, "metric": m} for c in ("Oslo", "Köln") for m in (True, False)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def post_text(body, version="1.1", more="", path=COMPLETIONS):
    data = json.dumps(body)
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n"
    return f"{head}{more}\r\n{data}".encode()


def read_all(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def events_of(response):
    """The data of each server-sent event, parsed unless it is [DONE]."""
    for line in response:
        if line.startswith(b"data: "):
            yield "[DONE]" if line == b"data: [DONE]\n" else json.loads(line[len("data: ") :])


class Server:
    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        self.url = wait_until(self._listening)[1]  # or unix:PATH
        self.port = None if self.url.startswith("unix:") else int(self.url.rsplit(":", 1)[1])
        self.headers = {"Content-Type": "application/json"}

    def _listening(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"Listening on (https?://127\.0\.0\.1:\d+|unix:.+)\n", self.log())

    def log(self):
        return self._log_file.read_text()

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    @contextmanager
    def stalled_reader(self, body):
        """The socket of a client that has sent a request, and takes in little unless it is read."""
        with socket.socket() as client:
            client.settimeout(PATIENCE)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            client.connect(("127.0.0.1", self.port))
            client.sendall(post_text(body, more="Connection: close\r\n"))
            yield client

    @contextmanager
    def open(self, path, body=None, headers=None, method=None):
        """The response, unread. Leaving the block hangs up."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        method = method or ("GET" if data is None else "POST")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request(method, path, data, self.headers | (headers or {}))
            with connection.getresponse() as response:
                yield response

    def call(self, path, body=None, status=200, **options):
        with self.open(path, body, **options) as response:
            text = response.read()
        assert response.status == status, text
        return json.loads(text) if text else None

    def complete(self, **body):
        return self.call(COMPLETIONS, body)

    def chat(self, messages=HELLO, **body):
        return self.call(CHAT, {"messages": messages, **body})

    def stream(self, path, **body):
        with self.open(path, body | {"stream": True}) as response:
            assert response.status == 200, response.read()
            *chunks, last = events_of(response)
        assert last == "[DONE]"
        return chunks

    def metrics(self):
        """Each sample, by its name without `vllm:` and any label beyond the usual two."""
        with self.open("/metrics") as response:
            text = response.read().decode()
        pattern = r'^vllm:(\w+)\{engine="0",model_name="[^"]*"(?:,\w+="([^"]*)")?\} (\S+)$'
        samples = re.findall(pattern, text, re.MULTILINE)
        return {(name, label) if label else name: float(value) for name, label, value in samples}

    def refusals(self):
        """The statuses that have been given, with their counts."""
        with self.open("/metrics") as response:
            text = response.read().decode()
        samples = re.findall(
            r'^outrider:requests_refused_total\{status="(\d+)"\} (\d+)$', text, re.M
        )
        return {int(status): int(count) for status, count in samples if count != "0"}


@contextmanager
def serve(program, model, *flags, env=None, abandoned=False, address_space=None):
    """A running server. It must then exit with status 0, which a sanitizer's report prevents,
    unless it is `abandoned` with work that would take long."""
    command = [program, "serve", model, "--port", "0", "--threads", "1", *flags]
    inherited = {name: value for name, value in os.environ.items() if name != "VLLM_API_KEY"}

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))

    options = {"env": inherited | (env or {}), "preexec_fn": cap if address_space else None}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stderr=log, **options)
        try:
            server = Server(process, Path(log.name))
            yield server
            if not abandoned:
                process.terminate()
                assert process.wait(PATIENCE) == 0, server.log()
        finally:
            process.kill()
            process.wait()
