"""With several ranks the output is right, and speculation still changes no bit of it."""

import json
import shlex
import subprocess
import sys

import pytest
from commands import as_lines, generate, greedy, run
from serving import CHAT_FLAGS, COMPLETIONS, WEATHER, is_weather, serve, wait_until
from test_conformance import CASES, ROOT
from test_server_same_output import PROMPT, TRACED, complete_at_once, mixed_requests

TWO = ("-tp", "2", "--threads", "1")


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("case", CASES)
def test_conformance(outrider, conformance, case, ranks):
    command = [sys.executable, conformance / "run.py", shlex.quote(outrider), case, "--root", ROOT]
    command += [f"--flags=-tp {ranks} --threads 1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if ranks == 4 and "stopped before loading any weights" in done.stdout:
        pytest.skip("4 does not divide its sizes")
    assert done.returncode == 0, done.stdout + done.stderr


def outputs(replies):
    return [[reply[key] for key in ("token_ids", "token_logprobs", "text")] for reply in replies]


@pytest.mark.parametrize(
    ("model", "drafter"),
    [
        ("llama", "llama.draft-model"),
        ("llama", "llama.eagle3-flat"),
        ("qwen3", "qwen3.dflash2"),
        ("qwen3", "qwen3.dspark-rnn"),
        ("qwen3_5_moe", "mtp"),
        ("mistral4", "mistral4.eagle"),
        ("muse_glimmer", "muse_glimmer.assistant"),
        ("glm5_next", "mtp"),
        ("step3p7-nvfp4", "mtp"),
    ],
)
def test_every_kind_of_drafter_under_both_policies(outrider, checkpoints, model, drafter):
    requests = mixed_requests(6)
    alone = ("--drafter", "none", "--max-num-seqs", 1, "--no-enable-prefix-caching")
    plain = generate(outrider, checkpoints / model, requests, *TWO, *alone)
    named = drafter if drafter == "mtp" else checkpoints / drafter
    for policy in ("auto", "chain"):
        flags = ("--drafter", named, "--draft-policy", policy, "--max-num-batched-tokens", 37)
        drafted = generate(outrider, checkpoints / model, requests, *TWO, *flags)
        assert outputs(drafted) == outputs(plain)
    assert any(reply["speculation"]["drafted"] for reply in drafted)


@pytest.fixture(scope="module", params=["qwen3", "qwen3_5"], ids=["dense", "hybrid"])
def start(request, outrider, checkpoints):
    def start(*flags, policy=None):
        model = checkpoints / request.param
        drafter = ("--drafter", model, "--draft-policy", policy) if policy else ()
        flags += ("--max-model-len", "400", *CHAT_FLAGS, *drafter)
        return serve(outrider, model, "-tp", "2", *flags)

    return start


@pytest.fixture(scope="module")
def plain(start):
    with start("--drafter", "none", "--no-enable-prefix-caching") as server:
        yield server


def constrained_requests(plain):
    body = {"prompt": PROMPT, "seed": 3, "max_tokens": 40, "logprobs": 1}
    text = plain.complete(**body, ignore_eos=True)["choices"][0]["text"]
    return [
        body | {"ignore_eos": True, "stop": [text[len(text) // 2 :][:3]]},
        body | {"structured_outputs": {"json": WEATHER}, "max_tokens": 200},
        body | {"structured_outputs": {"regex": "(ab|[0-9]c)+"}, "temperature": 0},
        body | {"prompt_logprobs": 1, "logit_bias": {"77": 4}, "min_tokens": 9},
        body | {"allowed_token_ids": [40, 41, 42], "n": 2},
    ]


@pytest.mark.parametrize("policy", ["auto", "chain"])
def test_concurrent_cached_and_constrained_requests(start, plain, policy):
    bodies = constrained_requests(plain) + mixed_requests(12)
    alone = [plain.complete(**body)["choices"] for body in bodies]
    assert alone[0][0]["finish_reason"] == "stop"
    assert is_weather(json.loads(alone[1][0]["text"]))
    with start(policy=policy) as server:
        with server.open(COMPLETIONS, greedy(PROMPT, 380, stream=True)) as abandoned:
            abandoned.readline()
        for _ in range(2):
            replies = complete_at_once(server, bodies)
            assert [reply["choices"] for reply in replies] == alone
        wait_until(lambda: server.metrics()["num_requests_running"] == 0)
        assert server.metrics()["spec_decode_num_accepted_tokens_total"] > 0
    assert any(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)


def test_preemption(start, plain):
    body = {"prompt": PROMPT, "n": 8, "seed": 4, "max_tokens": 200, **TRACED}
    with start("--kv-cache-memory", "1M", policy="chain") as cramped:
        assert cramped.complete(**body)["choices"] == plain.complete(**body)["choices"]
        assert cramped.metrics()["num_preemptions_total"] > 0


def test_chat_and_bench(outrider, checkpoints):
    model = checkpoints / "qwen3"
    turns = (
        "chat",
        model,
        *CHAT_FLAGS,
        "--max-tokens",
        8,
        "--temperature",
        0,
        "--dtype",
        "float32",
    )
    both = run(outrider, *turns, *TWO, stdin="Hello\nAgain\n")
    assert both.stdout == run(outrider, *turns, stdin="Hello\nAgain\n").stdout
    assert both.stderr.count("Loaded") == 1

    flags = ("--drafter", model, "--draft-policy", "chain", "--parts", "plain,speculative,rows")
    flags += ("--num-prompts", 2, "--prompt-tokens", 9, "--max-tokens", 12, "--rows", 4, "--json")
    figures = json.loads(run(outrider, "bench", model, *TWO, *flags).stdout)
    plain, drafted = (figures[part]["traffic_per_step"] for part in ("plain", "speculative"))
    assert 0 < plain["collectives"] <= drafted["collectives"]
    assert 0 < plain["collective_bytes"] < drafted["collective_bytes"]
    assert plain["control_messages"] <= 2


def test_commands_that_change_the_model_or_the_drafter_midway(outrider, checkpoints):
    def figures(*arguments):
        """With one rank, then with two."""
        arguments += ("--dtype", "float32", "--input", "-", "--json")
        prompts = as_lines([greedy(list(range(first, first + 20)), 12) for first in (30, 90)])
        return [
            json.loads(run(outrider, *arguments, *tp, stdin=prompts).stdout) for tp in ((), TWO)
        ]

    model = checkpoints / "llama"
    one, two = figures("compare", model, checkpoints / "llama.draft-model")
    assert two["kl_mean"] == pytest.approx(one["kl_mean"], rel=1e-3)

    drafters = [checkpoints / "llama.eagle3-flat", checkpoints / "llama.draft-model"]
    flags = [word for drafter in drafters for word in ("--drafter", drafter)]
    one, two = (
        {entry["drafter"]: entry["accepted"] for entry in result["ranking"]}
        for result in figures(
            "bench", model, *flags, "--draft-policy", "chain", "--parts", "speculative"
        )
    )
    assert two == one
