"""What the engine does when its logits are no numbers, its memory runs out, or a prompt is long."""

import json
import random
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from caps import capped
from commands import run
from editable import Editable
from serving import COMPLETIONS, serve, wait_until

NAN, INFINITY = b"\xc0\x7f", b"\x80\x7f"  # in BF16
SCORING = {"prompt": "hello there", "echo": True, "logprobs": 0, "max_tokens": 0}
GIB = 1 << 30


@pytest.mark.parametrize(
    ("tensor", "value"),
    [
        ("model.layers.3.mlp.down_proj.weight", NAN),
        ("lm_head.weight", NAN),
        ("lm_head.weight", INFINITY),
    ],
)
def test_logits_that_are_no_numbers_are_the_servers_fault(
    outrider, checkpoints, tmp_path, tensor, value
):
    model = Editable(checkpoints / "llama", tmp_path / "model")
    model.tensors[tensor][2] = value + model.tensors[tensor][2][2:]
    with serve(outrider, model.save()) as server:
        for body in (
            {"prompt": "hello there", "max_tokens": 40, "ignore_eos": True, "seed": 1},
            {"prompt": "hi", "max_tokens": 40, "allowed_token_ids": [40, 41], "seed": 1},
            SCORING | {"prompt": list(range(20, 60))},
        ):
            assert "NaN" in server.call(COMPLETIONS, body, status=500)["error"]["message"]
        assert "NaN" in server.log()
        server.call("/health")


@pytest.mark.usefixtures("true_memory")
def test_cached_prefixes_give_way_when_an_allocation_fails(outrider, checkpoints, tmp_path):
    model = Editable(checkpoints / "llama", tmp_path / "model").set("head_dim", 2048).save()
    rng = random.Random(0)
    prompts = [[rng.randrange(500) for _ in range(64)] for _ in range(60)]
    with serve(outrider, model, "--load-format", "dummy", "--drafter", "none") as server:

        def answer(prompt):
            body = {"prompt": prompt, "max_tokens": 2, "temperature": 0, "logprobs": 0}
            with server.open(COMPLETIONS, body) as response:
                reply = json.load(response)
            # At the very limit there may be no room for the request's thread.
            if response.status == 503 and "too many requests" in reply["error"]["message"]:
                return None
            return reply["choices"][0]

        first = answer(prompts[0])
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        limit = (int(re.search(r"VmData:\s*(\d+)", status)[1]) << 10) + (64 << 20)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (limit, limit))
        for prompt in prompts:
            wait_until(lambda prompt=prompt: answer(prompt))
        assert "memory ran out" in server.log()
        assert wait_until(lambda: answer(prompts[0])) == first


def test_a_short_request_passes_a_long_prompt(outrider, checkpoints, tmp_path):
    model = Editable(checkpoints / "qwen3", tmp_path / "model")
    model.set("max_position_embeddings", 1 << 17)
    with ThreadPoolExecutor() as pool, serve(outrider, model.save(), abandoned=True) as server:
        pool.submit(server.complete, prompt=[20 + i % 480 for i in range(130_000)], max_tokens=1)
        wait_until(lambda: server.metrics()["num_requests_running"] == 1)
        server.complete(prompt="Hi", max_tokens=3, ignore_eos=True)
        assert server.metrics()["generation_tokens_total"] == 3


@pytest.mark.parametrize(
    ("setting", "ranks"),
    [
        ({"prompt": list(range(8000)), "repetition_penalty": 1.2}, 1),
        ({"prompt": [1], "logit_bias": dict.fromkeys(range(16_000), 1)}, 2),
    ],
    ids=["penalty", "bias"],
)
def test_waiting_choices_hold_no_table_of_their_own(
    outrider, checkpoints, tmp_path, setting, ranks
):
    model = Editable(checkpoints / "llama", tmp_path / "model")
    model.set("vocab_size", 16_000).set("max_position_embeddings", 40_000)
    flags = ("--load-format", "dummy", "--max-num-seqs", "1", "-tp", str(ranks))
    body = setting | {"n": 1000, "max_tokens": 30_000, "ignore_eos": True, "stream": True}
    with (
        serve(outrider, model.save(), *flags, abandoned=True) as server,
        capped(server.process, seconds=60, mebibytes=120),
        server.open(COMPLETIONS, body),
    ):
        wait_until(lambda: server.metrics()["num_requests_waiting"] >= 999)


def test_the_default_cache_is_modest(outrider, checkpoints):
    huge = json.dumps({"max_position_embeddings": 16_000_000})
    flags = (checkpoints / "llama", "--hf-overrides", huge, "--json")
    target = json.loads(run(outrider, "check", *flags).stdout)["target"]
    assert target["max_model_len"] * target["cache_bytes_per_token"] <= 4 * GIB


def test_check_gives_the_caches_budget(outrider, checkpoints):
    flags = (checkpoints / "llama", "--kv-cache-memory", str(64 << 20))
    assert "the cache may grow to 64.0 MiB" in run(outrider, "check", *flags).stdout
    report = json.loads(run(outrider, "check", *flags, "--json").stdout)
    assert report["kv_cache_memory"] == 64 << 20
