"""What coding agents need: every kind of tool, stored responses, and the routes around them."""

import json
from contextlib import contextmanager

import anthropic
import openai
import pytest
from openai.types import responses
from reciting import TEMPLATE, reciting_model
from sdk_types import MESSAGES, RESPONSES, checked, ignored_in, streamed, whole
from serving import CHAT, COMPLETIONS, HELLO, serve

HERMES = ("--tool-call-parser", "hermes")
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
SAVE = {"name": "save", "parameters": SCHEMA}
PARCEL = 9400111899223197428490


def function(name, **more):
    return {"type": "function", "name": name, "parameters": SCHEMA, **more}


def hermes_call(name, arguments):
    return "<tool_call>", json.dumps({"name": name, "arguments": arguments}), "</tool_call>"


def user(content):
    return {"role": "user", "content": content}


@pytest.fixture(scope="module")
def reciting(outrider, checkpoints, tmp_path_factory):
    @contextmanager
    def start(*pieces, flags=HERMES, template=TEMPLATE):
        folder = tmp_path_factory.mktemp("reciting") / "model"
        model = reciting_model(checkpoints, folder, *pieces, template=template)
        with serve(outrider, model, "--served-model-name", "acme/tiny", *flags) as running:
            yield running

    return start


@pytest.fixture(scope="module")
def server(reciting):
    with reciting("Fine.") as running:
        yield running


@pytest.fixture(scope="module")
def prompt_of(reciting):
    """The prompt of a request on any route, which this template gives back as its complaint."""
    template = f"{{% set text %}}{TEMPLATE}{{% endset %}}"
    template += "{{ raise_exception(text) if telling else text }}"
    with reciting("Fine.", template=template) as running:

        def ask(route, **body):
            body |= {"max_tokens": 1, "chat_template_kwargs": {"telling": True}}
            text = running.call(route, body, 400)["error"]["message"]
            assert "<|im_start|>" in text, text
            return text.partition("the chat template says")[2]

        yield ask


def outputs_of(server, body):
    """A response's items without their ids, which a stream must agree with; and its events."""

    def bare(items):
        return [{k: v for k, v in item.items() if k not in ("id", "call_id")} for item in items]

    items = bare(whole(server, RESPONSES, body)["output"])
    events = streamed(server, RESPONSES, body)
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert bare(done) == bare(events[-1]["response"]["output"]) == items
    return items, [event["type"].removeprefix("response.") for event in events]


class TestKindsOfTool:
    def test_a_namespace_is_flat_for_the_model_and_apart_for_the_client(self, reciting, prompt_of):
        group = {"type": "namespace", "name": "mcp__fs", "description": "Files."}
        body = {"input": "Hi", "tools": [group | {"tools": [function("read")]}]}
        with reciting(*hermes_call("mcp__fs__read", {})) as server:
            (call,), _ = outputs_of(server, body)
        assert (call["type"], call["namespace"], call["name"]) == (
            "function_call",
            "mcp__fs",
            "read",
        )
        prompt = prompt_of(RESPONSES, **body | {"input": [user("Hi"), call | {"call_id": "1"}]})
        assert prompt.count("mcp__fs__read") == 2 and "Files." in prompt

    def test_a_bare_namespace_works_unless_a_flat_name_is_taken(self, server):
        group = {"type": "namespace", "name": "a", "tools": [function("b")]}
        choice = {"tool_choice": {"name": "b"}, "max_output_tokens": 1}
        assert whole(server, RESPONSES, {"input": "Hi", "tools": [group]} | choice)["tools"]
        error = server.call(RESPONSES, {"input": "Hi", "tools": [function("a__b"), group]}, 400)
        assert error["error"]["param"] == "tools[1].tools[0]"

    def test_a_custom_tool_takes_free_text(self, reciting, prompt_of):
        patch = '*** Begin\n+"é"\n'
        tools = [{"type": "custom", "name": "patch"}]
        chat = {"messages": HELLO, "tools": [{"type": "custom", "custom": {"name": "patch"}}]}
        with reciting(*hermes_call("patch", {"why": "To mend it.", "input": patch})) as server:
            (call,), events = outputs_of(server, {"input": "Hi", "tools": tools})
            message = whole(server, CHAT, chat)["choices"][0]["message"]
            deltas = [chunk["choices"][0]["delta"] for chunk in streamed(server, CHAT, chat)]
        assert (call["type"], call["input"]) == ("custom_tool_call", patch)
        assert events[3:5] == ["custom_tool_call_input.delta", "custom_tool_call_input.done"]
        (part,) = [part for delta in deltas for part in delta.get("tool_calls", [])]
        assert message["tool_calls"][0]["custom"] == part["custom"]
        assert part["custom"] == {"name": "patch", "input": patch}

        result = {"type": "custom_tool_call_output", "call_id": "1", "output": "Applied."}
        prompt = prompt_of(RESPONSES, tools=tools, input=[*HELLO, call | {"call_id": "1"}, result])
        answer = {"role": "tool", "tool_call_id": "1", "content": "Applied."}
        assert prompt == prompt_of(CHAT, **chat | {"messages": [*HELLO, message, answer]})
        assert "*** Begin" in prompt and "Applied." in prompt

    def test_a_lark_grammar_is_shown_and_said_not_to_bind(self, server, prompt_of):
        form = {"type": "grammar", "syntax": "lark", "definition": "start: HUNK+"}
        body = {"input": "Hi", "tools": [{"type": "custom", "name": "patch", "format": form}]}
        assert "start: HUNK+" in prompt_of(RESPONSES, **body)
        assert ignored_in(server, RESPONSES, body) == ["tools.format.lark"]

    def test_a_regex_holds_a_custom_tools_text(self, reciting):
        form = {"type": "grammar", "syntax": "regex", "definition": "ab{2}"}
        body = {"input": "Hi", "tools": [{"type": "custom", "name": "patch", "format": form}]}
        body |= {"tool_choice": {"type": "custom", "name": "patch"}, "max_output_tokens": 200}
        with reciting(*hermes_call("patch", {"input": "other"})) as server:
            assert whole(server, RESPONSES, body)["output"][0]["input"] == "abb"

    def test_legacy_functions_get_a_legacy_call(self, reciting, prompt_of):
        body = {"messages": HELLO, "functions": [SAVE], "function_call": "auto"}
        with reciting(*hermes_call("save", {"text": "a"})) as server:
            (choice,) = whole(server, CHAT, body)["choices"]
            chunks = [chunk["choices"][0] for chunk in streamed(server, CHAT, body)]
        call = choice["message"]["function_call"]
        assert (call["name"], json.loads(call["arguments"])) == ("save", {"text": "a"})
        parts = [chunk["delta"].get("function_call", {}).get("arguments", "") for chunk in chunks]
        assert "".join(parts) == call["arguments"]
        assert choice["finish_reason"] == chunks[-1]["finish_reason"] == "function_call"
        result = {"role": "function", "name": "save", "content": "Saved."}
        prompt = prompt_of(CHAT, **body | {"messages": [*HELLO, choice["message"], result]})
        assert "<tool_call>save" in prompt and "tool\nSaved." in prompt

    def test_hosted_tools_are_left_out_aloud(self, server):
        body = {"input": "Hi", "tools": [function("save"), {"type": "web_search"}]}
        assert ignored_in(server, RESPONSES, body) == ["tools.web_search"]
        assert [tool["type"] for tool in whole(server, RESPONSES, body)["tools"]] == ["function"]
        assert server.log().count("tools.web_search") == 1
        hosted = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}
        body = {"messages": HELLO, "max_tokens": 1, "tools": [hosted]}
        assert ignored_in(server, MESSAGES, body) == ["tools.web_search_20250305"]

    @pytest.mark.parametrize("route", [CHAT, RESPONSES])
    def test_only_allowed_tools_are_seen_or_called(self, reciting, prompt_of, route):
        def request(mode):
            if route == RESPONSES:
                tools = [function("save"), function("erase")]
                choice = {"mode": mode, "tools": [{"type": "function", "name": "save"}]}
            else:
                tools = [{"type": "function", "function": SAVE | {"name": n}} for n in names]
                choice = {"allowed_tools": {"mode": mode, "tools": tools[:1]}}
            turns = {"input" if route == RESPONSES else "messages": HELLO, "max_tokens": 60}
            return turns | {"tools": tools, "tool_choice": {"type": "allowed_tools"} | choice}

        names = ("save", "erase")
        assert [name in prompt_of(route, **request("auto")) for name in names] == [True, False]
        with reciting(*hermes_call("erase", {})) as server:
            for mode in ("auto", "required"):
                assert '"name": "erase"' not in json.dumps(
                    whole(server, route, request(mode))[
                        "output" if route == RESPONSES else "choices"
                    ]
                )


class TestToolSearch:
    def test_on_responses(self, reciting, prompt_of):
        late = function("fetch", description="Gets a page.", defer_loading=True)
        tools = [{"type": "tool_search", "execution": "client"}, late]
        with reciting(*hermes_call("tool_search", {"query": "web"})) as server:
            (call,), _ = outputs_of(server, {"input": "Hi", "tools": tools})
        assert (call["type"], call["arguments"]) == ("tool_search_call", {"query": "web"})
        found = {"type": "tool_search_output", "call_id": "1", "tools": [late, function("post")]}
        history = [*HELLO, call | {"call_id": "1"}, found]
        assert "Gets a page." not in prompt_of(RESPONSES, input="Hi", tools=tools)
        prompt = prompt_of(RESPONSES, input=history, tools=tools)
        assert "Gets a page." in prompt and '"name": "post"' in prompt
        assert "Gets a page." in prompt_of(
            RESPONSES, input="Hi", tools=[{"type": "tool_search"}, late]
        )

    def test_on_messages(self, prompt_of):
        late = {"name": "fetch", "description": "Gets a page.", "input_schema": SCHEMA}
        tools = [{"name": "find", "input_schema": SCHEMA}, late | {"defer_loading": True}]

        def shows(*turns, tools=tools):
            return "Gets a page." in prompt_of(MESSAGES, messages=[*HELLO, *turns], tools=tools)

        def change(kind):
            block = {"type": kind, "tool": {"type": "tool_reference", "name": "fetch"}}
            return {"role": "system", "content": [block]}

        use = {"type": "tool_use", "id": "1", "name": "find", "input": {}}
        found = [{"type": "tool_reference", "tool_name": "fetch"}]
        result = {"type": "tool_result", "tool_use_id": "1", "content": found}
        assert not shows() and shows({"role": "assistant", "content": [use]}, user([result]))
        assert shows(change("tool_addition"))
        assert not shows(change("tool_addition"), change("tool_removal"))
        assert shows(tools=[*tools, {"type": "tool_search_tool_regex_20251119", "name": "search"}])


def test_a_call_that_is_cut_off_is_never_complete(reciting):
    start = "\n<function=save>\n<parameter=text>\nline one\n"
    pieces = ("<tool_call>", start, "line two", "\n</parameter>\n</function>\n", "</tool_call>")
    tools = [{"name": "save", "input_schema": SCHEMA}]
    with reciting(*pieces, flags=("--tool-call-parser", "qwen3_xml")) as server:
        for length, is_whole in ((3, False), (9, True)):
            body = {"input": "Hi", "tools": [function("save")], "max_output_tokens": length}
            (call,), events = outputs_of(server, body)
            assert call["status"] == events[-1] == ("completed" if is_whole else "incomplete")
            assert ("function_call_arguments.done" in events) == is_whole

            body = {"messages": HELLO, "tools": tools, "max_tokens": length}
            reply = whole(server, MESSAGES, body)
            assert reply["stop_reason"] == ("tool_use" if is_whole else "max_tokens")
            events = [event["type"] for event in streamed(server, MESSAGES, body)]
            assert len(reply["content"]) == events.count("content_block_stop") == is_whole

            body |= {"tools": [{"type": "function", "function": SAVE}]}
            (choice,) = whole(server, CHAT, body)["choices"]
            assert choice["finish_reason"] == ("tool_calls" if is_whole else "length")


def test_long_integers_keep_their_digits_on_messages(reciting, prompt_of):
    tools = [{"name": "track", "input_schema": {"properties": {"id": {"maximum": 10**30}}}}]
    with reciting(*hermes_call("track", {"id": PARCEL})) as server:
        body = {"messages": HELLO, "tools": tools, "max_tokens": 9}
        content = whole(server, MESSAGES, body)["content"]
    assert content[0]["input"] == {"id": PARCEL}
    turns = [*HELLO, {"role": "assistant", "content": content}, *HELLO]
    assert str(PARCEL) in prompt_of(MESSAGES, messages=turns)


def test_the_model_is_given_a_formats_description(prompt_of):
    named = {"name": "note", "description": "A note in Danish.", "schema": SCHEMA}
    prompt = prompt_of(RESPONSES, input=HELLO, text={"format": {"type": "json_schema", **named}})
    nested = {"type": "json_schema", "json_schema": named}
    assert "A note in Danish." in prompt
    assert "A note in Danish." in prompt_of(CHAT, messages=HELLO, response_format=nested)


def test_claude_code_can_tell_that_a_prompt_is_too_long(server):
    error = server.call(MESSAGES, {"messages": [user("7 " * 9000)], "max_tokens": 1}, 400)
    assert "prompt is too long" in error["error"]["message"]


class TestHistories:
    def test_items_that_only_openai_writes(self, prompt_of):
        search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
        search["action"] = {"type": "search", "query": "tides"}
        refusal = {"role": "assistant", "content": [{"type": "refusal", "refusal": "I will not."}]}
        prompt = prompt_of(RESPONSES, input=[*HELLO, search, refusal, *HELLO])
        assert "<tool_call>web_search" in prompt and "tides" in prompt and "I will not." in prompt

    def test_items_of_codexs_sub_agents_and_events(self, prompt_of):
        parts = [
            {"type": "input_text", "text": "Payload: "},
            {"type": "encrypted_content", "encrypted_content": "Count the files."},
        ]
        task = {"type": "agent_message", "author": "/root", "recipient": "/root/a"}
        event = {
            "type": "function_call_output",
            "name": "wake",
            "namespace": "app",
            "output": "Noon",
        }
        listing = {"type": "mcp_list_tools", "id": "1", "server_label": "docs", "tools": []}
        prompt = prompt_of(RESPONSES, input=[listing, task | {"content": parts}, event])
        assert "user\nFrom /root to /root/a:\nPayload: Count the files." in prompt
        assert "<tool_call>app__wake {}" in prompt and "tool\nNoon" in prompt

    def test_an_update_in_the_history_sets_the_effort(self, reciting):
        update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
        template = "{{ raise_exception(reasoning_effort) if telling else '' }}" + TEMPLATE
        body = {"input": [update, *HELLO], "reasoning": {"effort": "high"}}
        with reciting("Fine.", template=template) as server:
            error = server.call(RESPONSES, body | {"chat_template_kwargs": {"telling": True}}, 400)
        assert '"low"' in error["error"]["message"]

    def test_an_unfinished_answer_is_continued(self, server):
        def tokens(route, **body):
            return server.call(route, body)["input_tokens"]

        start = {"role": "assistant", "content": "Once upon"}
        prefilled = tokens(f"{MESSAGES}/count_tokens", messages=[*HELLO, start])
        prefixed = server.call("/tokenize", {"messages": [*HELLO, start | {"prefix": True}]})
        assert prefixed["count"] == prefilled
        for status, continues in (("incomplete", True), ("completed", False)):
            items = [*HELLO, start | {"status": status}]
            assert (tokens(f"{RESPONSES}/input_tokens", input=items) == prefilled) == continues

    def test_documents_and_search_results_that_are_text(self, server, prompt_of):
        source = {"type": "text", "media_type": "text/plain", "data": "Tides turn."}
        found = {"type": "search_result", "title": "Ebb", "source": "almanac"}
        blocks = [
            {"type": "document", "title": "Sea", "source": source},
            found | {"content": [{"type": "text", "text": "At noon."}]},
        ]
        prompt = prompt_of(MESSAGES, messages=[user(blocks)])
        assert "Sea\nTides turn.\n" in prompt and "Ebb\nalmanac\nAt noon.\n" in prompt
        scanned = {"type": "document", "source": {"type": "base64", "data": "AA=="}}
        error = server.call(MESSAGES, {"messages": [user([scanned])], "max_tokens": 1}, 400)
        assert error["error"]["message"].startswith("messages[0].content[0].source.type")

    def test_a_legacy_function_may_return_null(self, prompt_of):
        call = {"role": "assistant", "function_call": {"name": "save", "arguments": "{}"}}
        result = {"role": "function", "name": "save", "content": None}
        assert "tool\n<|im_end|>" in prompt_of(CHAT, messages=[*HELLO, call, result])

    def test_blocks_of_anthropics_service(self, prompt_of):
        use = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"q": "tides"}}
        result = {
            "type": "web_search_tool_result",
            "tool_use_id": "1",
            "content": [{"title": "Ebb"}],
        }
        failed = {"type": "tool_result", "tool_use_id": "1", "content": "gone", "is_error": True}
        turns = [*HELLO, {"role": "assistant", "content": [use, result]}, user([failed])]
        prompt = prompt_of(MESSAGES, messages=turns)
        assert "tides" in prompt and "Ebb" in prompt and "Error: gone" in prompt

    def test_thinking_is_signed_and_survives_being_hidden(self, reciting, prompt_of):
        body = {"messages": HELLO, "max_tokens": 9}
        flags = ("--reasoning-parser", "qwen3")
        with reciting("<think>", "Hmm é", "</think>", "Yes.", flags=flags) as server:
            for display, shown in (("summarized", "Hmm é"), ("omitted", "")):
                body["thinking"] = {"type": "adaptive", "display": display}
                content = whole(server, MESSAGES, body)["content"]
                deltas = [event.get("delta", {}) for event in streamed(server, MESSAGES, body)]
                (signature,) = [delta["signature"] for delta in deltas if "signature" in delta]
                assert (content[0]["thinking"], content[0]["signature"]) == (shown, signature)
                turns = [*HELLO, {"role": "assistant", "content": content}, *HELLO]
                assert signature and "(Hmm é)" in prompt_of(MESSAGES, messages=turns)

    @pytest.mark.parametrize(
        ("keep", "kept"),
        [("all", "AB"), (None, "B"), ({"type": "thinking_turns", "value": 2}, "AB")],
    )
    def test_old_thinking_is_cleared_on_request(self, prompt_of, keep, kept):
        turns = list(HELLO)
        for thought in "AB":
            block = {"type": "thinking", "thinking": thought, "signature": "s"}
            turns += [{"role": "assistant", "content": [block]}, *HELLO]
        edits = [{"type": "clear_thinking_20251015", "keep": keep}]
        prompt = prompt_of(MESSAGES, messages=turns, context_management={"edits": edits})
        assert "".join(thought for thought in "AB" if f"({thought})" in prompt) == kept

    def test_automatic_truncation_drops_old_turns_and_then_text(self, server):
        def tokens(items, **more):
            body = {"input": items, "instructions": "Be brief", **more}
            return whole(server, RESPONSES, body)["usage"]["input_tokens"]

        old = [user("7 " * 5000), {"role": "assistant", "content": "8 " * 5000}]
        error = server.call(RESPONSES, {"input": old + HELLO}, 400)["error"]
        assert error["param"] == "input" and "maximum context length" in error["message"]
        assert tokens(old + HELLO, truncation="auto") == tokens(HELLO)
        assert tokens(old[:1] * 2 + HELLO * 3, truncation="auto") == tokens(HELLO * 3)
        assert tokens("7 " * 9000, truncation="auto", max_output_tokens=92) == 8100


class TestStoredResponses:
    def test_a_chain_equals_the_whole_history(self, server):
        history, previous = [], {}
        for turn in ("My name is Ada.", "What is my name?", "Sure?"):
            history.append(user(turn))
            counted = server.call(f"{RESPONSES}/input_tokens", {"input": history})
            checked(responses.InputTokenCountResponse, counted)
            reply = streamed(server, RESPONSES, {"input": turn} | previous)[-1]["response"]
            assert reply["usage"]["input_tokens"] == counted["input_tokens"]
            assert server.call(f"{RESPONSES}/{reply['id']}") == reply
            if previous:
                server.call(f"{RESPONSES}/{previous['previous_response_id']}", method="DELETE")
            history, previous = history + reply["output"], {"previous_response_id": reply["id"]}

    def test_the_sdk_retrieves_lists_and_deletes(self, server):
        with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as gpt:
            first = gpt.responses.create(model="acme/tiny", input="One")
            items = [
                {"type": "item_reference", "id": first.output[0].id},
                user("Two"),
                user("Three"),
            ]
            second = gpt.responses.create(model="acme/tiny", input=items)
            assert gpt.responses.retrieve(second.id).output_text == "Fine."
            listed = gpt.responses.input_items.list(second.id, limit=2, order="asc")
            assert [item.content[0].text for item in listed] == ["Fine.", "Two", "Three"]
            checked(responses.ResponseItemList, server.call(f"{RESPONSES}/{second.id}/input_items"))
            gpt.responses.delete(first.id)
            with pytest.raises(openai.NotFoundError):
                gpt.responses.retrieve(first.id)
            with pytest.raises(openai.NotFoundError, match=r"input\[0\].id"):
                gpt.responses.create(model="acme/tiny", input=items)

    def test_nothing_is_kept_against_the_clients_wish(self, server):
        reply = whole(server, RESPONSES, {"input": "Hi", "store": False})
        error = server.call(RESPONSES, {"input": "Hi", "previous_response_id": reply["id"]}, 404)
        assert (reply["store"], error["error"]["param"]) == (False, "previous_response_id")

    def test_a_repeated_request_id_replaces_nothing(self, server):
        same = {"headers": {"X-Request-Id": "trace"}}
        assert len({server.call(RESPONSES, {"input": "Hi"}, **same)["id"] for _ in "12"}) == 2


def test_keys_share_nothing(outrider, checkpoints):
    flags = ("--api-key", "one", "two", "--drafter", "suffix", "--draft-policy", "chain")
    body = {"prompt": [16 + 7 * i % 480 for i in range(120)], "max_tokens": 40, "ignore_eos": True}
    body |= {"temperature": 2, "seed": 3}
    with serve(outrider, checkpoints / "llama", *flags) as server:

        def shared(key, **more):
            reply = server.call(COMPLETIONS, body | more, headers={"x-api-key": key})
            accepted = reply["metrics"]["speculative_decoding"]["num_accepted_draft_tokens"]
            return reply["usage"]["prompt_tokens_details"]["cached_tokens"], accepted

        cold = shared("one")
        assert shared("one", cache_salt="1:") == shared("two") == cold
        assert shared("two", cache_salt="0:") == shared("two", cache_salt="1:") == cold
        assert all(warm > before for warm, before in zip(shared("one"), cold, strict=True))

        server.headers["x-api-key"] = "one"
        reply = server.call(RESPONSES, {"input": "Hi", "max_output_tokens": 1})
        path = f"{RESPONSES}/{reply['id']}"
        server.headers["x-api-key"] = "two"
        server.call(path, status=404)
        server.call(f"{path}/input_items", status=404)
        server.call(path, status=404, method="DELETE")
        server.call(RESPONSES, {"input": "Hi", "previous_response_id": reply["id"]}, 404)
        server.call(RESPONSES, {"input": [{"id": reply["output"][0]["id"]}]}, 404)
        assert server.call(path, headers={"x-api-key": "one"}) == reply


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (COMPLETIONS, {"prompt": "Hi", "logprobs": 2, "stream_options": {"include_usage": True}}),
        (CHAT, {"messages": HELLO, "logprobs": True, "top_logprobs": 2}),
        (CHAT, {"messages": HELLO, "tools": [{"type": "function", "function": SAVE}]}),
        (RESPONSES, {"input": "Hi", "top_logprobs": 2, "tools": [function("save")]}),
        (RESPONSES, {"input": "Hi", "text": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        (MESSAGES, {"messages": HELLO, "tools": [{"name": "save", "input_schema": SCHEMA}]}),
    ],
)
def test_a_reply_cut_anywhere_has_the_sdks_types(talkative, route, body):
    for length in range(1, 10):
        assert whole(talkative, route, body | {"max_tokens": length})["usage"]
        assert streamed(talkative, route, body | {"max_tokens": length})


@pytest.fixture(scope="module")
def talkative(reciting):
    pieces = ("<think>", "Hm", "</think>", "Wait.", *hermes_call("save", {"text": "a"}))
    with reciting(*pieces, flags=(*HERMES, "--reasoning-parser", "qwen3")) as running:
        yield running


def test_a_failed_stream_has_the_sdks_type(server):
    body = {"input": "Hi", "allowed_token_ids": [300], "guided_choice": ["7"]}
    assert streamed(server, RESPONSES, body)[-1]["type"] == "response.failed"


def test_a_model_by_its_name(server):
    for path in ("acme/tiny", "acme%2Ftiny"):
        assert checked(openai.types.Model, server.call(f"/v1/models/{path}"))["id"] == "acme/tiny"
    server.call("/v1/models/acme/other", status=404)
    (listed,) = server.call("/v1/models", headers={"anthropic-version": "2023-06-01"})["data"]
    checked(anthropic.types.ModelInfo, listed)


def test_the_tokenizer_describes_itself(server):
    info = server.call("/tokenizer_info")
    assert (info["eos_token"], info["chat_template"]) == ("<|im_end|>", TEMPLATE)


def test_every_reply_has_a_request_id(server):
    def id_of(path, body=None, **headers):
        with server.open(path, body, headers) as response:
            return response.getheader("X-Request-Id")

    body = {"prompt": "Hi", "stream": True}
    assert len({id_of("/health"), id_of("/none"), id_of(CHAT, {}), id_of(COMPLETIONS, body)}) == 4
    assert id_of(COMPLETIONS, body, **{"X-Request-Id": "abc"}) == "abc"
    assert id_of(COMPLETIONS, body | {"request_id": "a\r\nB: c"}).isalnum()
