"""Requests that need more memory than the server has."""

import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from caps import MIB, capped, slowdown
from serving import COMPLETIONS, serve, wait_until

SHORT = {"prompt": [20, 21], "max_tokens": 2}
SCORED = {"prompt": [40] * 200, "max_tokens": 1, "prompt_logprobs": 20}


@pytest.fixture
def program(outrider):
    if slowdown(outrider) > 1:
        pytest.skip("a sanitizer cannot run under a cap on memory")
    return outrider


def status_of(server, body):
    with server.open(COMPLETIONS, body) as response:
        response.read()
        return response.status


def leave_free(server, mebibytes):
    """Lowers the cap on a running server's memory, which its budgets do not foresee."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    used = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024
    cap = resource.RLIM_INFINITY if mebibytes is None else used + mebibytes * MIB
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))


def test_a_reply_that_cannot_fit_is_refused_before_any_work(program, checkpoints):
    with serve(program, checkpoints / "qwen2", address_space=1000 * MIB) as server:
        with capped(server.process, seconds=1, mebibytes=32):
            refusal = server.call(COMPLETIONS, SCORED | {"n": 600}, 400)
        assert "fewer choices" in refusal["error"]["message"]
        with capped(server.process, seconds=10, mebibytes=64):
            assert len(server.complete(**SCORED, n=50)["choices"]) == 50


def test_a_burst_under_a_cap_on_addresses_leaves_the_server_whole(program, checkpoints):
    with (
        serve(program, checkpoints / "qwen2", address_space=700 * MIB) as server,
        ThreadPoolExecutor(100) as pool,
    ):
        burst = [SHORT | {"max_tokens": 100, "ignore_eos": True}] * 200
        assert set(pool.map(lambda body: status_of(server, body), burst)) <= {200, 503}
        assert status_of(server, SCORED | {"n": 50}) == 200


def test_a_request_that_gets_no_thread_is_503(program, checkpoints):
    with serve(program, checkpoints / "qwen2") as server:
        leave_free(server, 1)
        assert status_of(server, SHORT) == 503
        leave_free(server, None)
        assert status_of(server, SHORT) == 200


def test_memory_that_runs_short_later_fails_only_large_requests(program, checkpoints):
    wasteful = SHORT | {"prompt": [[[20] * 8] * 8] * 20_000}
    with serve(program, checkpoints / "qwen2") as server, ThreadPoolExecutor(3) as pool:
        leave_free(server, 100)
        statuses = set(pool.map(lambda _: status_of(server, wasteful), range(9)))
        assert 503 in statuses and statuses <= {400, 503}
        wait_until(lambda: status_of(server, SHORT) == 200)
        leave_free(server, None)
