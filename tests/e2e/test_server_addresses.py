"""How clients reach the server: host names, root paths, Unix sockets and TLS."""

import socket
import ssl
import subprocess

import pytest
from serving import COMPLETIONS, PATIENCE, post_text, read_all, serve, wait_until

SHORT = {"prompt": [20, 21], "max_tokens": 2, "ignore_eos": True}
CLOSING = "Connection: close\r\n"


@pytest.fixture(scope="module")
def start(outrider, checkpoints):
    roomy = ("--hf-overrides", '{"max_position_embeddings": 262144}', "--drafter", "none")
    return lambda *flags, **options: serve(
        outrider, checkpoints / "llama", *roomy, *flags, **options
    )


@pytest.fixture(scope="module")
def refusal(outrider, checkpoints):
    def run(*flags):
        command = [outrider, "serve", checkpoints / "llama", "--port", "0", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode in (1, 2) and "Loaded" not in done.stderr
        return done.stderr

    return run


def test_a_keyless_server_on_loopback_refuses_a_foreign_host(start):
    with start() as server:
        for own in ("localhost", "LOCALHOST.:80", "a.localhost", "127.0.0.2:1", "[::1]:8000"):
            server.call("/v1/models", headers={"Host": own})
        for foreign in ("a.example", "localhost.example", "127.0.0.1.example:80", "alocalhost"):
            for path, body in (("/metrics", None), (COMPLETIONS, SHORT)):
                reply = server.call(path, body, 403, headers={"Host": foreign})
                assert "--allowed-hosts" in reply["error"]["message"]


def test_a_key_makes_any_host_safe(start):
    with start("--api-key", "k") as server:
        server.call("/v1/models", headers={"Host": "a.example", "x-api-key": "k"})


def test_hosts_can_be_listed(start):
    with start("--allowed-hosts", "LLM.example", "*.lab.example") as server:
        for host in ("llm.example:443", "a.lab.example", "localhost"):
            server.call("/health", headers={"Host": host})
        for host in ("a.llm.example", "alab.example"):
            server.call("/health", status=403, headers={"Host": host})


@pytest.mark.parametrize("root", ["/models/a", "/v1"])
def test_routes_work_with_and_without_the_root_path(start, root):
    with start("--root-path", root + "/") as server:
        for prefix in ("", root):
            assert server.call(prefix + COMPLETIONS, SHORT)["choices"]
            assert server.call(prefix + "/v1/messages", {}, 400)["type"] == "error"
        for page in ("/", root, root + "/"):
            with server.open(page) as response:
                assert response.getheader("Content-Type").startswith("text/html")
        server.call(root + "health", status=404)


def test_a_unix_socket_replaces_only_an_abandoned_one(start, refusal, tmp_path):
    path = tmp_path / "s"
    path.write_text("precious")
    assert "--uds" in refusal("--uds", path) and path.read_text() == "precious"
    assert "--uds" in refusal("--uds", tmp_path / ("s" * 200))
    path.unlink()
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(path))
    with start("--uds", path), socket.socket(socket.AF_UNIX) as client:
        assert "in use" in refusal("--uds", path)
        client.connect(str(path))
        client.sendall(post_text(SHORT | {"stream": True}, more=CLOSING))
        assert b"[DONE]" in read_all(client)
    assert not path.exists()


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with two self-signed certificates and their keys, and a key with a passphrase."""
    folder = tmp_path_factory.mktemp("pem")
    commands = [
        f"req -x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName=DNS:localhost "
        f"-keyout {name}.key -out {name}.crt"
        for name in ("server", "client")
    ]
    for command in (*commands, "pkey -in server.key -aes128 -passout pass:word -out locked.key"):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    both = (folder / "server.crt").read_text() + (folder / "server.key").read_text()
    (folder / "both.pem").write_text(both)
    return folder


def secure(server, pem, identity=None):
    context = ssl.create_default_context(cafile=pem / "server.crt")
    if identity:
        context.load_cert_chain(pem / f"{identity}.crt", pem / f"{identity}.key")
    return context.wrap_socket(
        server.socket(), server_hostname="localhost", suppress_ragged_eofs=False
    )


def exchange(client, text):
    with client:
        client.sendall(text)
        return read_all(client)


def test_tls(start, pem):
    flags = ("--ssl-certfile", pem / "server.crt", "--ssl-keyfile", pem / "server.key")
    with start(*flags, "--max-body-size", "1000000", "--max-queued-seqs", "1") as server:
        assert server.url.startswith("https://")
        requests = post_text({"tokens": [20] * 100_000}, path="/detokenize")
        requests += post_text(SHORT | {"stream": True}, more=CLOSING)
        replies = exchange(secure(server, pem), requests)
        assert replies.count(b"HTTP/1.1 200 OK") == 2 and b"[DONE]" in replies
        assert exchange(secure(server, pem), post_text("a" * 3_000_000)).startswith(b"HTTP/1.1 413")

        def status():
            return exchange(secure(server, pem), post_text(SHORT, more=CLOSING)).split()[1]

        with secure(server, pem) as leaving:
            leaving.sendall(post_text(SHORT | {"max_tokens": 200_000}))
            wait_until(lambda: running(server, pem) == 1)
        wait_until(lambda: status() == b"200")

        with server.socket() as plain:
            plain.sendall(post_text(SHORT))
            wait_until(lambda: "TLS handshake failed" in server.log())


def running(server, pem):
    text = exchange(secure(server, pem), b"GET /metrics HTTP/1.0\r\n\r\n").decode()
    (line,) = [line for line in text.splitlines() if line.startswith("vllm:num_requests_running")]
    return float(line.split()[-1])


@pytest.mark.parametrize(("demand", "admitted"), [("1", {None, "client"}), ("2", {"client"})])
def test_clients_certificates(start, pem, demand, admitted):
    def is_admitted(identity):
        try:
            return b" 200 " in exchange(secure(server, pem, identity), post_text(SHORT, "1.0"))
        except OSError:
            return False

    flags = ("--ssl-certfile", pem / "both.pem", "--ssl-ca-certs", pem / "client.crt")
    with start(*flags, "--ssl-cert-reqs", demand) as server:
        assert set(filter(is_admitted, (None, "client", "server"))) == admitted


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--ssl-certfile none.crt", "none.crt: No such file"),
        ("--ssl-certfile server.key", "expected a certificate"),
        ("--ssl-certfile server.crt", "--ssl-keyfile"),
        ("--ssl-keyfile server.key", "--ssl-certfile"),
        ("--ssl-certfile server.crt --ssl-keyfile client.key", "not the key of the certificate"),
        ("--ssl-certfile server.crt --ssl-keyfile locked.key", "passphrase"),
        ("--ssl-certfile both.pem --ssl-cert-reqs 2", "--ssl-ca-certs"),
        ("--ssl-certfile both.pem --ssl-ca-certs server.key", "--ssl-ca-certs"),
        ("--ssl-certfile both.pem --ssl-ciphers banana", "--ssl-ciphers"),
    ],
)
def test_faults_in_tls_are_found_before_the_model_loads(refusal, pem, flags, words):
    assert words in refusal(*(pem / word if "." in word else word for word in flags.split()))
