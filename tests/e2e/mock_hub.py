"""A stand-in for the Hugging Face hub on loopback, which can be told to misbehave.

Like the real one, it redirects small files within its own address, and weights to a store at
another.
"""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    to_store: bool
    method: str
    path: str
    headers: dict


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None  # the connection drops after this many bytes of the body


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf"))


def is_weight_download(request):
    """Whether it asks the store for more than a header."""
    return request.to_store and not request.headers.get("range", "").startswith(
        ("bytes=0-7", "bytes=8-")
    )


def etag_of(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def content_reply(request, content):
    if not (match := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))):
        return Reply(200, body=content)
    first, last = int(match[1]), int(match[2] or len(content) - 1)
    headers = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
    return Reply(206, headers, content[first : last + 1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub = self.server.hub
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.server is hub.store, self.command, self.path, headers)
        reply = hub.answer(request)
        hub.tamper(request, reply)
        body = b"" if request.method == "HEAD" else reply.body[: reply.cut_after]
        hub.log.append((request, len(body)))
        self.close_connection = reply.cut_after is not None
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class MockHub:
    def __init__(self):
        self.commits = {}  # (repository, revision) -> commit
        self.files = {}  # commit -> name -> content
        self.blobs = {}  # etag -> content
        self.tokens = {}  # gated repository -> the token that opens it
        self.log = []  # (request, bytes of body sent)
        self.tamper = lambda request, reply: None
        self.front, self.store = self._serve(), self._serve()
        self.endpoint = f"http://127.0.0.1:{self.front.server_port}"

    def _serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def stop(self):
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()

    def publish(self, repository, files, revision="main"):
        """Makes a commit of `files`, a folder or a dict from names to bytes, and returns it."""
        if not isinstance(files, dict):
            files = {path.name: path.read_bytes() for path in files.iterdir()}
        commit = hashlib.sha1(str(len(self.files)).encode()).hexdigest()
        self.files[commit] = files
        self.blobs |= {etag_of(name, content): content for name, content in files.items()}
        self.commits[repository, revision] = self.commits[repository, commit] = commit
        return commit

    def weight_bytes_sent(self):
        return sum(sent for request, sent in self.log if request.to_store)

    def answer(self, request):
        if match := re.fullmatch(r"/blobs/(\w+)", request.path):
            return content_reply(request, self.blobs[match[1]])
        route = re.fullmatch(r"/api/models/(.+)/revision/([^/?]+)()", request.path)
        route = route or re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", request.path)
        if not route:
            return Reply(404)
        repository, revision, name = map(unquote, route.groups())
        if not any(known == repository for known, _ in self.commits):
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        token = self.tokens.get(repository)
        if token and request.headers.get("authorization") != f"Bearer {token}":
            return Reply(401, {"X-Error-Code": "GatedRepo"})
        if not (commit := self.commits.get((repository, revision))):
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        return self._file(commit, name) if name else self._listing(commit)

    def _listing(self, commit):
        siblings = [{"rfilename": name} for name in self.files[commit]]
        return Reply(200, body=json.dumps({"sha": commit, "siblings": siblings}).encode())

    def _file(self, commit, name):
        if (content := self.files[commit].get(name)) is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        etag = etag_of(name, content)
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag}"'}
        if not is_large(name):
            return Reply(307, headers | {"Location": f"/blobs/{etag}"}, b"Redirecting")
        store = f"http://127.0.0.1:{self.store.server_port}/blobs/{etag}"
        return Reply(302, headers | {"Location": store, "X-Linked-Size": len(content)})
