"""No field of a request is dropped in silence: each is honoured, inert, refused or reported."""

import json
import re
import typing

import anthropic.types.beta.message_create_params as anthropic_params
import pytest
from commands import generate, run
from openai.types import completion_create_params as completion_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params as responses_params
from reciting import TEMPLATE, reciting_model
from sdk_types import MESSAGES, RESPONSES, ignored_in
from serving import CHAT, COMPLETIONS, HELLO, serve

BODIES = {
    COMPLETIONS: {"prompt": "Hi"},
    CHAT: {"messages": HELLO},
    RESPONSES: {"input": "Hi"},
    MESSAGES: {"messages": HELLO, "max_tokens": 40},
}
FLAG = {"type": "object", "properties": {"good": {"const": True}}, "required": ["good"]}
FLAG_TEXT = r'\{"good": ?true\}'


@pytest.fixture(scope="module")
def model(checkpoints, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields") / "model"
    template = "{{ reasoning_effort }}" + TEMPLATE
    return reciting_model(checkpoints, folder, "One", ", two", "\ndef ", "three", template=template)


@pytest.fixture(scope="module")
def server(outrider, model):
    with serve(outrider, model, "--tool-call-parser", "hermes") as running:
        yield running


def text_of(server, route, **fields):
    reply = server.call(route, BODIES[route] | fields)
    if route in (RESPONSES, MESSAGES):
        return reply.get("output", [reply])[0]["content"][0]["text"]
    return reply["choices"][0].get("text") or reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ({"guided_choice": ["yes", "no"]}, "yes|no"),
        ({"guided_regex": "[0-9]{3}"}, "[0-9]{3}"),
        ({"guided_json": FLAG}, FLAG_TEXT),
        ({"guided_json": json.dumps(FLAG), "response_format": {"type": "json_object"}}, FLAG_TEXT),
        ({"guided_grammar": 'root ::= "yes"'}, "yes"),
        ({"grammar": 'root ::= "yes" | "no"'}, "yes|no"),
        ({"json_schema": FLAG}, FLAG_TEXT),
        ({"response_format": {"type": "json_object", "schema": FLAG}}, FLAG_TEXT),
        ({"n_predict": 2}, "One, two"),
        ({"max_tokens": -1, "stop": "", "top_p": 0, "grammar": ""}, "One, two\ndef three"),
        ({"stop": [*(f"<{i}>" for i in range(9)), "", "\ndef "]}, "One, two"),
        ({"stop": "zero", "stop_sequences": [","]}, "One"),
        ({"stream_options": {"include_usage": True}, "max_output_tokens": 1}, "One"),
        ({"logit_bias": [["7", 100]], "max_tokens": 2}, "77"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_another_apis_spelling_is_honoured_on_every_route(server, fields, shape):
    for route in BODIES:
        assert re.fullmatch(shape, text_of(server, route, **fields)), route
        assert ignored_in(server, route, BODIES[route] | fields) == []


def field_names(params):
    return sorted(typing.get_type_hints(params))


# Those of vLLM 0.36 and llama.cpp that OpenAI's SDK does not have.
VLLM = """allowed_token_ids bad_words cache_salt ec_transfer_params ignore_eos kv_transfer_params
    include_stop_str_in_output length_penalty logprob_token_ids media_io_kwargs min_p min_tokens
    mm_payload mm_processor_kwargs priority prompt_embeds prompt_logprobs repetition_detection
    repetition_penalty return_mm_kwargs return_prompt_text return_token_ids return_token_offsets
    return_tokens_as_token_ids return_weight_versions routed_experts_prompt_start session_id
    skip_special_tokens spaces_between_special_tokens stop_token_ids stream_interval
    structured_outputs thinking_token_budget top_k truncate_prompt_tokens truncation_side
    use_beam_search vllm_xargs watermarking add_special_tokens enable_response_messages
    previous_input_messages chat_template documents"""
LLAMA_CPP = """adaptive_decay adaptive_target backend_sampling cache_prompt dry_allowed_length
    dry_base dry_multiplier dry_penalty_last_n dry_sequence_breakers dynatemp_exponent
    dynatemp_range grammar grammar_lazy grammar_triggers id_slot json_schema lora min_keep mirostat
    mirostat_eta mirostat_tau n_cache_reuse n_cmpl n_discard n_indent n_keep n_predict n_probs
    parse_tool_calls post_sampling_probs preserved_tokens reasoning_format repeat_last_n
    repeat_penalty response_fields return_progress return_tokens samplers sse_ping_interval
    t_max_predict_ms timings_per_token top_n_sigma typical_p verbose xtc_probability
    xtc_threshold"""


@pytest.mark.parametrize(
    ("route", "params"),
    [
        (COMPLETIONS, completion_params.CompletionCreateParamsStreaming),
        (CHAT, chat_params.CompletionCreateParamsStreaming),
        (RESPONSES, responses_params.ResponseCreateParamsStreaming),
        (MESSAGES, anthropic_params.MessageCreateParamsStreaming),
    ],
)
def test_every_field_that_an_api_defines_is_known(server, route, params):
    for name in (*field_names(params), *VLLM.split(), *LLAMA_CPP.split()):
        with server.open(route, BODIES[route] | {name: {"?": 1}}) as response:
            if response.status == 200:
                assert name not in response.getheader("X-Outrider-Ignored", "").split(", ")
            else:
                assert name in json.load(response)["error"]["message"]


@pytest.mark.parametrize(
    ("name", "neutral", "other"),
    [
        ("best_of", 1, 2),
        ("mirostat", 0, 2),
        ("typical_p", 1.0, 0.9),
        ("logprob_token_ids", [], [5]),
        ("repetition_detection", {}, {"max_pattern_size": 3, "min_count": 2}),
        ("modalities", ["text"], ["text", "audio"]),
        ("lora", [], [{"id": 0, "scale": 1}]),
    ],
)
def test_what_is_not_supported_passes_only_when_it_asks_for_nothing(server, name, neutral, other):
    for route, body in BODIES.items():
        assert ignored_in(server, route, body | {name: neutral}) == []
        assert server.call(route, body | {name: other}, 400)["error"]["message"].startswith(name)


@pytest.mark.parametrize(
    ("route", "fields", "name"),
    [
        (CHAT, {"temprature": 0}, "temprature"),
        (CHAT, {"maxTokens": 1}, "maxTokens"),
        (CHAT, {"max_length": 1}, "max_length"),
        (CHAT, {"tools": 1}, "tools: expected a list"),
        (CHAT, {"tools": [{"function": {}}]}, "tools[0].function.name"),
        (CHAT, {"tool_choice": {"function": {"name": "f"}}}, "tool_choice: 'f' is not in tools"),
        (MESSAGES, {"tools": [{"name": f"f{i}"} for i in range(1025)]}, "tools: the model can"),
        (RESPONSES, {"input": [{"type": "configuration_update", "tools": {}}]}, "input[0].tools"),
        (RESPONSES, {"input": [{"type": "function_call_output"}]}, "input[0].call_id"),
        (CHAT, {"structured_outputs": {"regexp": "a"}}, "structured_outputs.regexp"),
        (CHAT, {"structured_outputs": {"whitespace_pattern": " *"}}, "structured_outputs.white"),
        (CHAT, {"messages": [HELLO[0] | {"audio": {"id": "1"}}]}, "messages[0].audio"),
        (CHAT, {"guided_regex": "a", "grammar": 'root ::= "b"'}, "grammar"),
        (CHAT, {"repeat_penalty": 1.1, "repeat_last_n": 64}, "repeat_last_n"),
        (CHAT, {"n": 1000, "max_tokens": 300, "logprobs": True, "top_logprobs": 20}, "logprobs"),
        (COMPLETIONS, {"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        (COMPLETIONS, {"prompt": [40] * 300, "n": 1000, "prompt_logprobs": 20}, "prompt_logprobs"),
        (RESPONSES, {"n": 2}, "n"),
        (RESPONSES, {"max_output_tokens": 0}, "max_output_tokens"),
        (
            RESPONSES,
            {"text": {"format": {"type": "json_schema", "schema": 1}}},
            "text.format.schema",
        ),
        (RESPONSES, {"tools": [{"type": "local_shell"}]}, "tools[0].type"),
        (RESPONSES, {"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        (RESPONSES, {"tool_choice": {"type": "web_search_preview"}}, "tool_choice.type"),
        (RESPONSES, {"input": [{"type": "compaction"}]}, "input[0].type"),
        (MESSAGES, {"stop_sequences": ["a"] * 257}, "stop_sequences"),
        (MESSAGES, {"tools": [{"name": "f" * 257}]}, "tools[0].name"),
        (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
        (
            MESSAGES,
            {"context_management": {"edits": [{"type": "compact_1"}]}},
            "context_management",
        ),
    ],
)
def test_a_refusal_names_the_clients_own_field(server, route, fields, name):
    error = server.call(route, BODIES[route] | {"temperature": 1} | fields, 400)["error"]
    assert error["message"].startswith(name)


def test_a_name_that_no_api_defines_is_reported(server):
    message = HELLO[0] | {"mood": "calm"}
    body = {"messages": [message, message], "chat_id": "7", "odd,\r\nname": 1, "absent": None}
    for _ in range(2):
        assert ignored_in(server, CHAT, body) == ["messages.mood", "chat_id", "odd???name"]
    assert server.log().count("chat_id") == 1


def test_what_is_asked_for_in_vain_is_reported(server):
    tools = [{"type": "function", "function": {"name": "f", "description": d}} for d in "ab"]
    body = {"tools": tools, "tool_choice": "required", "guided_choice": ["a"], "max_tokens": 1}
    body |= {"chat_template_kwargs": {"enable_thinking": False}}
    names = ["chat_template_kwargs.enable_thinking", "guided_choice", "tools.earlier_definition"]
    assert ignored_in(server, CHAT, BODIES[CHAT] | body) == names


def test_an_effort_that_the_template_cannot_read_is_reported(outrider, checkpoints):
    body = {"messages": HELLO, "max_tokens": 1}
    with serve(outrider, checkpoints / "llama") as server:
        assert ignored_in(server, CHAT, body | {"reasoning_effort": "high"}) == ["reasoning_effort"]
        assert ignored_in(server, CHAT, body | {"reasoning_effort": "none"}) == []


def test_what_agents_send_unasked_passes_without_a_word(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    claude = {
        "system": [{"type": "text", "text": "Be brief", **cached}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", **cached}]}],
        "tools": [{"name": "f", "input_schema": FLAG, "eager_input_streaming": True, **cached}],
        "metadata": {"user_id": "1"},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    codex = {
        "input": [*HELLO, thought, {"role": "assistant", "content": "a", "phase": "commentary"}],
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "medium", "summary": "auto"},
        "text": {"verbosity": "low"},
        "prompt_cache_key": "1",
        "client_metadata": {"a": "b"},
        "store": False,
    }
    chat = {"user": "1", "prediction": {"type": "content", "content": "a"}, "store": True}
    for route, fields in ((MESSAGES, claude), (RESPONSES, codex), (CHAT, chat)):
        assert ignored_in(server, route, BODIES[route] | fields) == []
    assert ignored_in(server, f"{MESSAGES}/count_tokens", claude | {"temperature": 1}) == []
    assert ignored_in(server, f"{RESPONSES}/input_tokens", codex) == []


def test_a_request_file_is_held_to_the_same_rules(outrider, model):
    fields = [{"guided_choice": ["yes"]}, {"mirostat": 2}, {"temperature": float("nan")}]
    requests = [{"messages": HELLO} | more for more in fields]
    answer, *refusals = generate(outrider, model, requests, status=1)
    assert answer["text"] == "yes"
    names = [refusal["error"]["message"].split(":")[0] for refusal in refusals]
    assert names == ["mirostat", "temperature"]


@pytest.mark.parametrize("key", ["temprature", "colour", "num_beams", "max_length"])
def test_an_override_that_would_do_nothing_is_refused(outrider, model, key):
    flag = ("--override-generation-config", json.dumps({key: 2}))
    assert key in run(outrider, "check", model, *flag, status=2).stderr


def test_a_servers_seed_orders_its_answers(outrider, checkpoints):
    def answers(seed):
        with serve(outrider, checkpoints / "llama", "--seed", seed) as server:
            body = {"prompt": "Hi", "n": 2, "ignore_eos": True, "temperature": 2}
            return [choice["text"] for _ in "12" for choice in server.complete(**body)["choices"]]

    first = answers("7")
    assert first == answers("7") and len({*first, *answers("8")}) == 8


def test_usage_can_be_forced_into_streams(outrider, model):
    with serve(outrider, model, "--enable-force-include-usage") as server:
        *chunks, last = server.stream(CHAT, messages=HELLO)
    assert all("usage" in chunk for chunk in chunks) and last["usage"]["completion_tokens"] == 5


def test_choices_share_one_scoring_of_their_prompt(outrider, checkpoints):
    body = {"prompt": [[20, 21, 22], [30, 31]], "n": 2, "max_tokens": 1, "prompt_logprobs": 1}
    with serve(outrider, checkpoints / "llama") as server:
        scores = [choice["prompt_logprobs"] for choice in server.complete(**body)["choices"]]
    assert [len(positions) for positions in scores] == [3, 3, 2, 2] and scores[0] == scores[1]
    (reply,) = generate(outrider, checkpoints / "llama", [body])
    assert [len(choice["prompt_logprobs"]) for choice in reply["choices"]] == [3, 3, 2, 2]
