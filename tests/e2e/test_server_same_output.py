"""Through the server, speculation, batching and the cache change nothing but speed.

Each test runs on a dense and on a hybrid target. `drafted` has the target as its own draft model,
so that whole blocks are accepted.
"""

import json
import math
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import CHAT, CHAT_FLAGS, COMPLETIONS, HELLO, WEATHER, is_weather, serve

BLOCK, CONTEXT = 4, 400
END, THINK_END, CALL = 2, 5, 6
PROMPT = list(range(100, 112))
TRACED = {"logprobs": 2, "return_token_ids": True, "ignore_eos": True}
PENALTIES = {"presence_penalty": 2, "frequency_penalty": 0.4, "repetition_penalty": 1.3}


@pytest.fixture(scope="module", params=["qwen3", "qwen3_5"], ids=["dense", "hybrid"])
def start(request, outrider, checkpoints):
    def start(*flags, drafts=None):
        model = checkpoints / request.param
        config = {"model": str(model), "num_speculative_tokens": BLOCK} | (drafts or {})
        chain = ("--speculative-config", json.dumps(config), "--draft-policy", "chain")
        flags += () if drafts is None else chain
        return serve(outrider, model, "--max-model-len", str(CONTEXT), *CHAT_FLAGS, *flags)

    return start


@pytest.fixture(scope="module")
def plain(start):
    with start("--drafter", "none", "--no-enable-prefix-caching") as server:
        yield server


@pytest.fixture(scope="module")
def drafted(start):
    with start(drafts={}) as server:
        yield server


def speculation(reply):
    return reply["metrics"]["speculative_decoding"]


def agreed(plain, drafted, **body):
    """The choice that both servers give, having drafted on one of them."""
    body = {"prompt": PROMPT, "seed": 1, "max_tokens": 30, **TRACED, **body}
    expected, found = plain.complete(**body), drafted.complete(**body)
    assert found["choices"] == expected["choices"]
    (choice,) = found["choices"]
    assert found["usage"]["completion_tokens"] == len(choice["token_ids"])
    assert len(choice["logprobs"]["tokens"]) == len(choice["token_ids"])

    parts = [chunk["choices"][0] for chunk in drafted.stream(COMPLETIONS, **body)]
    assert "".join(part["text"] for part in parts) == choice["text"]
    for key, values in choice["logprobs"].items():
        assert [value for part in parts for value in part["logprobs"][key]] == values
    assert parts[-1]["finish_reason"] == choice["finish_reason"]
    return choice


def mixed_requests(count):
    rng = random.Random(7)
    shared = rng.choices(range(16, 512), k=100)
    return [
        {
            "prompt": shared[: rng.randrange(100)] + rng.choices(range(16, 512), k=3) * 3,
            "max_tokens": rng.randrange(1, 40),
            "temperature": rng.choice([0, 0.7, 1.5]),
            "seed": seed,
            **rng.choice([{}, PENALTIES, {"top_k": 5}, {"top_p": 0.8}, {"min_p": 0.1}]),
            **TRACED,
        }
        for seed in range(count)
    ]


def complete_at_once(server, bodies):
    with ThreadPoolExecutor(len(bodies)) as clients:
        return list(clients.map(lambda body: server.complete(**body), bodies))


def test_alone_or_among_32_cached_or_cold_drafted_or_not(start, plain, drafted):
    bodies = mixed_requests(32)
    alone = [plain.complete(**body)["choices"] for body in bodies]
    with start("--max-num-batched-tokens", "23") as automatic:
        for server in (plain, automatic, drafted, drafted):
            replies = complete_at_once(server, bodies)
            assert [reply["choices"] for reply in replies] == alone
    assert any(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)
    assert any(speculation(reply)["num_accepted_draft_tokens"] for reply in replies)


def test_preemption_changes_nothing(start, plain):
    body = {"prompt": PROMPT, "n": 8, "seed": 4, "max_tokens": 300, **TRACED}
    with start("--kv-cache-memory", "2M", drafts={}) as cramped:
        assert cramped.complete(**body)["choices"] == plain.complete(**body)["choices"]
        assert cramped.metrics()["num_preemptions_total"] > 0


def test_the_replies_speculation_sums_to_the_metrics(drafted):
    before = drafted.metrics()
    replies = complete_at_once(drafted, mixed_requests(12))
    added = {name: value - before[name] for name, value in drafted.metrics().items()}
    for metric, key in [
        ("drafts", "num_spec_steps"),
        ("draft_tokens", "num_draft_tokens"),
        ("verified_tokens", "num_verified_draft_tokens"),
        ("accepted_tokens", "num_accepted_draft_tokens"),
    ]:
        total = sum(speculation(reply)[key] for reply in replies)
        assert added[f"spec_decode_num_{metric}_total"] == total > 0
    for position in range(BLOCK):
        kept = sum(sum(speculation(r)["acceptance_histogram"][position + 1 :]) for r in replies)
        assert added["spec_decode_num_accepted_tokens_per_pos_total", str(position)] == kept
    assert added["generation_tokens_total"] == sum(r["usage"]["completion_tokens"] for r in replies)
    assert added["prompt_tokens_total"] == sum(r["usage"]["prompt_tokens"] for r in replies)
    assert added["request_success_total", "length"] == 12
    assert added["time_to_first_token_seconds_bucket", "+Inf"] == 12


def test_a_request_can_lower_or_refuse_speculation(drafted):
    body = {"prompt": PROMPT, "seed": 3, "max_tokens": 31, **TRACED}
    replies = [drafted.complete(**body, num_speculative_tokens=k) for k in (None, 2, 0)]
    assert [speculation(reply)["num_spec_steps"] for reply in replies] == [6, 10, 0]
    assert replies[0]["choices"] == replies[1]["choices"] == replies[2]["choices"]


def test_a_salt_separates_caches(drafted):
    def cached(salt):
        reply = drafted.complete(prompt=list(range(300, 500)), max_tokens=1, cache_salt=salt)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached(salt) > 0 for salt in "abab"] == [False, False, True, True]


@pytest.mark.parametrize(
    "options",
    [
        {"min_p": 0.3},
        {"logit_bias": {"200": 4, "201": -100}},
        *(
            {name: value, "allowed_token_ids": [*range(40, 60)]}
            for name, value in PENALTIES.items()
        ),
        {"bad_words": ["a", "ab"], "allowed_token_ids": [80, 81, 82]},
        {"min_tokens": 9, "ignore_eos": False, "logit_bias": {str(END): 100}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_applies_inside_a_block(plain, drafted, options):
    without = dict(list(options.items())[1:])
    assert agreed(plain, drafted, **options) != agreed(plain, drafted, **without)


def test_samples_follow_the_distribution(drafted):
    """The second token is drafted. Its counts after the likeliest first pass a chi-square test."""
    allowed = [40, 41, 42, 43]
    body = {"prompt": PROMPT, "max_tokens": 3, "allowed_token_ids": allowed, "temperature": 2}
    choices = drafted.complete(**body, **TRACED, n=600, seed=11)["choices"]
    ((first, _),) = Counter(choice["token_ids"][0] for choice in choices).most_common(1)
    counts = Counter(c["token_ids"][1] for c in choices if c["token_ids"][0] == first)
    prompts = [[*PROMPT, first, token] for token in allowed]
    scored = drafted.complete(prompt=prompts, echo=True, logprobs=0, max_tokens=0)["choices"]
    weights = [math.exp(choice["logprobs"]["token_logprobs"][-1] / 2) for choice in scored]
    expected = [counts.total() * weight / sum(weights) for weight in weights]
    chi_square = sum((counts[t] - e) ** 2 / e for t, e in zip(allowed, expected, strict=True))
    assert chi_square < 16.27  # three degrees of freedom, p = 0.001


def test_every_max_tokens(plain, drafted):
    longest = agreed(plain, drafted)["token_ids"]
    for count in range(1, 21):
        assert agreed(plain, drafted, max_tokens=count)["token_ids"] == longest[:count]


@pytest.mark.parametrize("at", range(6, 7 + BLOCK))
def test_a_stop_inside_a_block_wins_over_the_length(plain, drafted, at):
    words = {"allowed_token_ids": list(range(400, 512)), "presence_penalty": 2, "temperature": 0}
    words["repetition_penalty"] = 100
    free = agreed(plain, drafted, **words)
    tokens, pieces = free["token_ids"], free["logprobs"]["tokens"]
    text = pieces[at - 1][-1] + pieces[at]
    for stop, reason, cut in [
        ({"stop_token_ids": [tokens[at]]}, tokens[at], len("".join(pieces[:at]))),
        ({"stop": text}, text, len("".join(pieces[:at])) - 1),
    ]:
        for limit in (at + 1, at + 2):
            choice = agreed(plain, drafted, **words, **stop, max_tokens=limit)
            assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", reason)
            assert (choice["token_ids"], choice["text"]) == (tokens[: at + 1], free["text"][:cut])
    # What was drafted past the stop left nothing behind in the cache.
    agreed(plain, drafted, prompt=[*PROMPT, *tokens[: at + 1], 30, 31])


@pytest.mark.parametrize("room", range(1, BLOCK + 3))
def test_the_end_of_the_context(plain, drafted, room):
    choice = agreed(plain, drafted, prompt=list(range(20, 20 + CONTEXT - room)))
    assert (choice["finish_reason"], len(choice["token_ids"])) == ("length", room)


def test_a_drafter_with_a_short_context_rests(start, plain):
    with start(drafts={"max_model_len": 24}) as short:
        agreed(plain, short, max_tokens=60)
        assert 0 < short.metrics()["spec_decode_num_accepted_tokens_total"] <= 2 * (24 + BLOCK)


@pytest.mark.parametrize("budget", range(BLOCK + 3))
def test_a_budget_and_a_schema_take_hold_anywhere_in_a_block(plain, drafted, budget):
    body = {
        "reasoning_effort": "high",
        "thinking_token_budget": budget,
        "response_format": {"type": "json_schema", "json_schema": {"schema": WEATHER}},
        "logit_bias": {str(token): -100 for token in (END, THINK_END, CALL)},
        "seed": budget,
        "return_token_ids": True,
    }
    (choice,) = drafted.chat(**body)["choices"]
    assert [choice] == plain.chat(**body)["choices"]
    assert choice["token_ids"].index(THINK_END) == budget
    assert is_weather(json.loads(choice["message"]["content"]))


def test_a_call_in_deltas_equals_the_whole(plain, drafted):
    tool = {"type": "function", "function": {"name": "weather", "parameters": WEATHER}}
    body = {"messages": HELLO, "tools": [tool], "tool_choice": tool, "seed": 2}
    (call,) = plain.chat(**body)["choices"][0]["message"]["tool_calls"]
    for server in (plain, drafted):
        deltas = [chunk["choices"][0]["delta"] for chunk in server.stream(CHAT, **body)]
        opening, *rest = [part for delta in deltas for part in delta.get("tool_calls", [])]
        assert (opening["type"], opening["function"]["name"]) == ("function", "weather")
        assert all(part.keys() == {"index", "function"} for part in rest)
        arguments = "".join(part["function"]["arguments"] for part in (opening, *rest))
        assert arguments == call["function"]["arguments"]
