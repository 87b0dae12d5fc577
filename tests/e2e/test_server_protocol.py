"""The shape of the server's replies and errors, as vLLM's clients expect them."""

import json

import pytest
from serving import CHAT, CHAT_FLAGS, COMPLETIONS, HELLO, events_of, serve

PROMPT = [20, 300, 41, 52]
GREEDY = {"temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def server(outrider, checkpoints):
    flags = ("--served-model-name", "tiny", "alias", "--max-model-len", "256")
    detail = ("--per-request-spec-decode-metrics", "detailed")
    model = checkpoints / "llama"
    with serve(outrider, model, "--drafter", model, *flags, *detail, *CHAT_FLAGS) as running:
        yield running


def test_describes_itself(server, checkpoints):
    models = server.call("/v1/models")["data"]
    assert [model["id"] for model in models] == ["tiny", "alias"]
    assert (models[0]["root"], models[0]["max_model_len"]) == (str(checkpoints / "llama"), 256)
    assert server.call("/version")["version"]
    assert server.call("/health") is server.call("/ping?probe=1") is None


def test_tokenize_and_detokenize(server):
    text = "naïve <think>"
    reply = server.call("/tokenize", {"prompt": text, "return_token_strs": True})
    assert reply["count"] == len(reply["tokens"]) == len(reply["token_strs"])
    assert (reply["token_strs"][-1], reply["max_model_len"]) == ("<think>", 256)
    assert server.call("/detokenize", {"tokens": reply["tokens"]}) == {"prompt": text}
    prompt = server.chat(max_tokens=1, return_token_ids=True)["prompt_token_ids"]
    assert server.call("/tokenize", {"messages": HELLO})["tokens"] == prompt


def test_a_completion(server):
    body = {"model": "alias", "prompt": PROMPT, "return_token_ids": True, **GREEDY}
    reply = server.call(COMPLETIONS, body, headers={"X-Request-Id": "abc"})
    assert (reply["id"], reply["object"], reply["model"]) == ("cmpl-abc", "text_completion", "tiny")
    (choice,) = reply["choices"]
    assert (choice["finish_reason"], choice["stop_reason"]) == ("length", None)
    assert (choice["prompt_token_ids"], len(choice["token_ids"])) == (PROMPT, 16)
    assert reply["usage"]["total_tokens"] == 20


def test_choices_are_numbered_by_prompt_and_then_by_n(server):
    settings = {"seed": 5, "ignore_eos": True, "return_token_ids": True}
    reply = server.complete(prompt=[PROMPT, [77]], n=3, **settings)
    assert [choice["index"] for choice in reply["choices"]] == list(range(6))
    outputs = [choice["token_ids"] for choice in reply["choices"]]
    assert len({tuple(tokens) for tokens in outputs}) == 6
    assert server.complete(prompt=[77], **settings)["choices"][0]["token_ids"] == outputs[3]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (5, 96)
    assert "metrics" not in reply

    streamed = [[] for _ in outputs]
    for chunk in server.stream(COMPLETIONS, prompt=[PROMPT, [77]], n=3, **settings):
        streamed[chunk["choices"][0]["index"]] += chunk["choices"][0]["token_ids"]
    assert streamed == outputs


def test_without_a_seed_replies_differ(server):
    texts = {server.complete(prompt=PROMPT, ignore_eos=True)["choices"][0]["text"] for _ in "123"}
    assert len(texts) == 3


def test_echo_scores_the_prompt(server):
    body = {"prompt": "the value of", "echo": True, "logprobs": 2, "max_tokens": 0}
    (choice,) = server.complete(**body, prompt_logprobs=1, return_token_ids=True)["choices"]
    scores = choice["logprobs"]
    assert choice["text"] == "".join(scores["tokens"]) == body["prompt"]
    assert scores["text_offset"][:2] == [0, len(scores["tokens"][0])]
    assert scores["token_logprobs"][0] is scores["top_logprobs"][0] is None
    assert choice["prompt_logprobs"][0] is None
    pairs = zip(choice["prompt_logprobs"][1:], choice["prompt_token_ids"][1:], strict=True)
    assert [entry[str(id)]["logprob"] for entry, id in pairs] == scores["token_logprobs"][1:]
    (chunk,) = server.stream(COMPLETIONS, **body)
    assert chunk["choices"][0]["logprobs"] == scores


def test_a_chat_stream(server):
    options = {"include_usage": True, "continuous_usage_stats": True}
    first, *middle, last, usage = server.stream(
        CHAT, messages=HELLO, max_tokens=12, stream_options=options, **GREEDY
    )
    assert first["object"] == "chat.completion.chunk"
    assert first["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert all(chunk["choices"][0]["finish_reason"] is None for chunk in middle)
    assert last["choices"][0]["finish_reason"] == "length"
    assert first["usage"]["completion_tokens"] == 0
    assert (usage["choices"], usage["usage"]["completion_tokens"]) == ([], 12)
    speculation = usage["metrics"]["speculative_decoding"]
    assert len(speculation["acceptance_histogram"]) == speculation["num_spec_tokens"] + 1
    assert sum(speculation["per_step_accepted"]) == speculation["num_accepted_draft_tokens"]


def test_hidden_reasoning_takes_its_tokens_with_it(server):
    body = {"reasoning_effort": "low", "thinking_token_budget": 5, "max_tokens": 20, **GREEDY}
    body |= {"logprobs": True, "return_token_ids": True, "logit_bias": {"5": -100, "6": -100}}
    shown = server.chat(**body)["choices"][0]
    hidden = server.chat(**body, include_reasoning=False)["choices"][0]
    assert shown["message"]["reasoning"] and hidden["message"]["reasoning"] is None
    assert hidden["message"]["content"] == shown["message"]["content"]
    assert hidden["logprobs"] is None and "token_ids" not in hidden


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@pytest.mark.parametrize(
    ("path", "body", "status", "kind", "words"),
    [
        (COMPLETIONS, b'{"prompt": ', 400, "Bad Request", "invalid JSON"),
        (COMPLETIONS, b'{"prompt": "\xff"}', 400, "Bad Request", "invalid JSON"),
        (COMPLETIONS, b"[]", 400, "Bad Request", "object"),
        (COMPLETIONS, b"[" * 100_000, 400, "Bad Request", "nested"),
        (COMPLETIONS, {"prompt": "a", "top_p": 2}, 400, "BadRequestError", "top_p"),
        (COMPLETIONS, {"prompt": [1] * 256}, 400, "BadRequestError", "maximum context length"),
        (COMPLETIONS, {"prompt": "a", "model": "other"}, 404, "NotFoundError", "other"),
        (CHAT, {"messages": IMAGE}, 400, "BadRequestError", "image_url"),
        (CHAT, {"messages": HELLO, "reasoning_effort": "max"}, 400, "BadRequestError", "no effort"),
        ("/detokenize", {"tokens": [512]}, 400, "BadRequestError", "tokens[0]"),
        ("/v1/embeddings", {}, 404, "NotFoundError", "only generates text"),
        (CHAT, None, 405, "BadRequestError", "POST"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors(server, path, body, status, kind, words):
    error = server.call(path, body, status)["error"]
    assert (error["code"], error["type"]) == (status, kind)
    assert words in error["message"]


def test_an_error_after_the_stream_began_is_an_event(server):
    body = {"prompt": PROMPT, "allowed_token_ids": [300], "structured_outputs": {"choice": ["7"]}}
    assert server.call(COMPLETIONS, body, 400)["error"]["message"]
    with server.open(COMPLETIONS, body | {"stream": True}) as response:
        *_, failure, last = events_of(response)
    assert (failure["error"]["code"], last) == (400, "[DONE]")


def mutations(value):
    """`value` with each of its parts in turn replaced by something else."""
    yield from (None, True, -1, 1e300, "", "x", [], [None], {})
    if isinstance(value, dict):
        for key, member in value.items():
            yield from (value | {key: other} for other in mutations(member))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], other, *value[i + 1 :]] for other in mutations(item))


TOOL = {"name": "f", "description": "d", "strict": True}
TEXT = [{"type": "text", "text": "a"}]
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
FULL_BODIES = {
    CHAT: {
        "messages": [
            {"role": "user", "content": TEXT},
            {"role": "assistant", "content": "b", "reasoning": "r", "tool_calls": [CALL]},
        ],
        "tools": [{"type": "function", "function": TOOL | {"parameters": {}}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": {}}},
        "chat_template_kwargs": {"enable_thinking": True},
        "echo": True,
        "stop": ["a"],
        "bad_words": ["a"],
        "logit_bias": {"30": 1},
    },
    "/v1/messages": {
        "system": TEXT,
        "messages": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": TEXT}],
            },
        ],
        "tools": [TOOL | {"input_schema": {}}],
        "tool_choice": {"type": "tool", "name": "f"},
        "thinking": {"type": "enabled", "budget_tokens": 1},
        "stop_sequences": ["a"],
    },
    "/v1/responses": {
        "input": [
            {"type": "reasoning", "content": TEXT},
            {"role": "assistant", "content": TEXT},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "x"},
            {"type": "web_search_call", "status": "completed"},
            {"type": "tool_search_output", "tools": [{"type": "custom", "name": "c"}]},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "tools": [TOOL | {"type": "function"}]},
            {"type": "tool_search", "execution": "client", "parameters": {}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "f"}]},
        "truncation": "auto",
        "text": {"format": {"type": "json_schema", "schema": {}}},
        "include": ["message.output_text.logprobs"],
    },
}


@pytest.mark.parametrize("path", FULL_BODIES)
def test_a_wrong_value_anywhere_is_never_the_servers_fault(server, path):
    short = {"max_tokens": 1, "max_output_tokens": 1}
    server.call(path, FULL_BODIES[path] | short)
    for body in mutations(FULL_BODIES[path]):
        data = json.dumps(body | short if isinstance(body, dict) else body).encode()
        with server.open(path, data) as response:
            assert response.status in (200, 400), body
