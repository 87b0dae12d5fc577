"""Several replicas behind one port, the queue before them, and what they report."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from commands import generate, greedy, run
from nodes import children_of, free_port, has_ended, nodes, sockets_of
from serving import CHAT_FLAGS, COMPLETIONS, Server, events_of, serve, wait_until

LONG = ("--hf-overrides", '{"max_position_embeddings": 100000}')
ENDLESS = greedy([5, 6], 90000, stream=True)


@pytest.fixture(scope="module")
def model(checkpoints):
    return checkpoints / "llama"


@pytest.fixture(scope="module")
def pair(outrider, model):
    with serve(outrider, model, "-dp", "2", *LONG, *CHAT_FLAGS) as server:
        yield server


def metrics_text(server):
    with server.open("/metrics") as response:
        return response.read().decode()


def by_replica(server, metric):
    samples = re.findall(
        rf'^vllm:{metric}\{{engine="(\d+)".*\}} (\S+)$', metrics_text(server), re.M
    )
    assert [int(engine) for engine, _ in samples] == list(range(len(samples)))
    return [float(value) for _, value in samples]


def replica_that_answers(server, ask):
    before = by_replica(server, "prompt_tokens_total")
    reply = ask()
    after = by_replica(server, "prompt_tokens_total")
    (replica,) = (i for i, count in enumerate(after) if count > before[i])
    return replica, reply


def check(outrider, model, *flags, status=0):
    return json.loads(run(outrider, "check", model, "--json", *flags, status=status).stdout)


@pytest.mark.parametrize("ranks", ["1", "2"])
def test_replicas_give_the_bits_of_one(outrider, model, ranks):
    flags = ("-tp", ranks, "--drafter", str(model.with_name("llama.eagle3-speculators")))
    requests = [
        greedy(list(range(20 + i, 50 + 2 * i)), 12, logprobs=0, temperature=0.8, seed=i)
        for i in range(6)
    ]
    alone = generate(outrider, model, requests, *flags, "--threads", 1)
    with serve(outrider, model, "-dp", "2", *flags) as server, ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda request: server.complete(**request), requests))
        assert all(by_replica(server, "generation_tokens_total"))
        assert len(children_of(server.process.pid)) == 2 * (int(ranks) - 1)
    logprobs = [reply["choices"][0]["logprobs"]["token_logprobs"] for reply in replies]
    assert logprobs == [reply["token_logprobs"] for reply in alone]


def test_conversations_with_one_system_prompt_spread_and_then_stay(pair):
    system = {"role": "system", "content": "Answer as a lighthouse keeper would. " * 4}
    chats = [[system] for _ in range(4)]
    homes, sizes = {}, {}
    for turn, user in enumerate([0, 1, 2, 3, 0, 2, 2, 3, 1, 1, 0, 3]):
        messages = chats[user]
        messages.append({"role": "user", "content": f"Question {turn} of user {user}?"})
        replica, reply = replica_that_answers(pair, lambda m=messages: pair.chat(m, max_tokens=2))
        messages.append({"role": "assistant", "content": "Aye."})
        assert replica == homes.setdefault(user, replica)
        usage = reply["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] > sizes.get(user, 0) - 32
        sizes[user] = usage["prompt_tokens"]
    assert sorted(homes.values()) == [0, 0, 1, 1]


def test_requests_at_once_are_balanced(pair):
    with ExitStack() as streams:
        for _ in range(4):
            next(events_of(streams.enter_context(pair.open(COMPLETIONS, ENDLESS))))
        assert by_replica(pair, "num_requests_running") == [2, 2]
    wait_until(lambda: by_replica(pair, "num_requests_running") == [0, 0])


def test_a_list_of_prompts_is_shared_out_and_keeps_its_order(pair):
    prompts = [[first, 40, 50] for first in range(20, 24)]
    before = by_replica(pair, "request_max_num_generation_tokens_count")
    choices = pair.complete(**greedy(prompts, n=2, temperature=1, top_k=1))["choices"]
    after = by_replica(pair, "request_max_num_generation_tokens_count")
    assert sum(after) == sum(before) + 4 and after[0] > before[0] and after[1] > before[1]
    alone = [pair.complete(**greedy(prompt))["choices"][0]["text"] for prompt in prompts]
    assert [choice["text"] for choice in choices] == [text for text in alone for _ in range(2)]


def test_each_metric_is_described_once_before_all_its_samples(pair):
    described = []
    for line in metrics_text(pair).splitlines():
        if line.startswith("# TYPE"):
            described.append(line.split()[2])
        elif not line.startswith("#"):
            assert line.startswith(described[-1])
    assert len(described) == len(set(described))


def test_replicas_divide_the_memory(outrider, model):
    budgets = []
    for replicas in ("1", "2"):
        with serve(outrider, model, "-dp", replicas, "--gpu-memory-utilization", "0.01") as server:
            budgets.append(by_replica(server, "kv_cache_budget_bytes"))
    assert budgets[1] == [pytest.approx(budgets[0][0] / 2, rel=0.05)] * 2


def test_the_cache_and_its_budget_are_visible(outrider, model):
    per_token = check(outrider, model)["target"]["cache_bytes_per_token"]
    with serve(outrider, model, "--kv-cache-memory", "4M", "--log-interval", "0.05") as server:
        assert f"4.0 MiB (up to {(4 << 20) // per_token} tokens)" in server.log()
        assert "--kv-cache-memory" in server.log()
        server.complete(**greedy(list(range(20, 220)), 5, n=3, temperature=1))
        metrics = server.metrics()
        wait_until(lambda: re.search(r"cache [1-9][\d.]*% used of 4.0 MiB, 0.0% by", server.log()))
    assert metrics["kv_cache_budget_bytes"] == 4 << 20
    assert metrics["kv_cache_usage_perc"] >= 192 * per_token / (4 << 20)
    assert metrics["kv_cache_running_usage_perc"] == 0
    longest = "request_max_num_generation_tokens"
    assert (metrics[f"{longest}_count"], metrics[f"{longest}_sum"]) == (1, 5)


def test_very_many_choices_neither_fill_the_queue_nor_need_it_empty(outrider, model):
    with serve(outrider, model, *LONG) as server, ExitStack() as streams:
        for request in (ENDLESS, ENDLESS | {"n": 1024, "temperature": 1}, ENDLESS):
            assert streams.enter_context(server.open(COMPLETIONS, request)).status == 200


def test_a_lost_rank_of_one_replica_ends_all(outrider, model):
    with nodes() as start:
        leader = start(outrider, "serve", model, "--port", 0, "-dp", 2, "-tp", 2, *LONG)
        server = Server(leader.process, leader.log_file)
        others = children_of(leader.process.pid)
        assert [sockets_of(pid) for pid in others] == [{("127.0.0.1", False)}] * 2
        with ExitStack() as stack:
            streams = [stack.enter_context(server.open(COMPLETIONS, ENDLESS)) for _ in range(2)]
            os.kill(others[1], signal.SIGKILL)
            for stream in streams:
                assert any("error" in event for event in events_of(stream))
        assert "has gone" in leader.ends_with(1)
        wait_until(lambda: all(map(has_ended, others)))


@pytest.mark.parametrize(
    ("flags", "ranks", "replicas"),
    [
        (["-dp", 3], 1, 3),
        (["-dp", 2, "-tp", 2], 2, 2),
        (["-dp", 2, "-ep"], 2, 1),
        (["-dp", 2, "-ep", "--no-enable-expert-parallel"], 1, 2),
        (["-dp", 6, "-ep"], 2, 3),  # 3 and 6 do not divide its heads
        (["-dp", 2, "--data-parallel-size-local", 1, "-ep"], 2, 1),
        (["-tp", 2, "-ep"], 2, 1),
    ],
)
def test_check_says_how_the_model_is_laid_out(outrider, checkpoints, flags, ranks, replicas):
    report = check(outrider, checkpoints / "qwen3_moe", *flags)
    assert (report["tensor_parallel_size"], report["data_parallel_size"]) == (ranks, replicas)


def test_expert_parallelism_gives_the_bits_of_as_many_ranks(outrider, checkpoints):
    model, request = checkpoints / "qwen3_moe", greedy([20, 30, 40], logprobs=0)
    (expected,) = generate(outrider, model, [request], "-tp", 2)
    (merged,) = generate(outrider, model, [request], "-dp", 2, "-ep")
    assert merged["token_logprobs"] == expected["token_logprobs"]

    command = (outrider, "serve", model, "-dp", 2, "-ep", "--data-parallel-size-local", 1)
    command += ("--data-parallel-address", "127.0.0.1", "--data-parallel-rpc-port", free_port())
    with nodes() as start:
        start(*command, "--headless", "--data-parallel-start-rank", 1)
        leader = start(*command, "--port", 0)
        reply = Server(leader.process, leader.log_file).complete(**request)
    assert reply["choices"][0]["logprobs"]["token_logprobs"] == expected["token_logprobs"]


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("-dp 0", "--data-parallel-size"),
        ("-dp 128 -tp 2", "limit of 128"),
        ("-dp 2 --nnodes 2", "replicas run on one machine"),
        ("-dp 4 --data-parallel-size-local 2", "replicas run on one machine"),
        ("-dp 4 -ep --data-parallel-size-local 3", "3 does not divide"),
        ("-dp 4 -ep --data-parallel-size-local 2 --nnodes 4", "it makes 2 machines"),
        ("-dp 4 -ep --data-parallel-start-rank 2", "no machine's share begins at 2"),
    ],
)
def test_flags_that_cannot_work(outrider, model, flags, text):
    assert text in run(outrider, "serve", model, "--port", 0, *flags.split(), status=2).stderr
