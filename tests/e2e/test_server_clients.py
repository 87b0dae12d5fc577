"""The official `openai` and `anthropic` clients against the server."""

import json
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
from serving import CHAT_FLAGS, HELLO, WEATHER, is_weather, serve

KEY = "sk-for-the-tests"
FUNCTION = {"name": "weather", "description": "Today's", "parameters": WEATHER}
# Random weights would open a call, or end their reasoning, at any moment.
NO_MARKERS = {"logit_bias": {"2": -100, "4": -100, "5": -100, "6": -100, "7": -100}}
CALL_SOON = {"logit_bias": {"2": 100}}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Köln"]
    metric: bool


def says(text):
    return {"structured_outputs": {"choice": [text]}}


@pytest.fixture(scope="module")
def server(outrider, checkpoints):
    model = checkpoints / "qwen3"
    flags = ("--served-model-name", "tiny", "--api-key", KEY, "--drafter", model)
    greedy = ("--override-generation-config", '{"temperature": 0}')
    with serve(outrider, model, *flags, *greedy, *CHAT_FLAGS) as running:
        running.headers["x-api-key"] = KEY
        yield running


@pytest.fixture(scope="module")
def gpt(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def claude(server):
    with anthropic.Anthropic(base_url=server.url, api_key=KEY, max_retries=0) as client:
        yield client.messages


def prompt_of(server, messages, **body):
    return server.call("/tokenize", {"messages": messages, **body})["tokens"]


class TestOpenAiChat:
    def test_a_stream_equals_the_whole_with_its_logprobs(self, gpt):
        request = {"model": "tiny", "messages": HELLO, "max_tokens": 24, "extra_body": NO_MARKERS}
        request |= {"logprobs": True, "top_logprobs": 3}
        (whole,) = gpt.chat.completions.create(**request).choices
        assert [len(entry.top_logprobs) for entry in whole.logprobs.content] == [3] * 24
        parts = [chunk.choices[0] for chunk in gpt.chat.completions.create(**request, stream=True)]
        assert "".join(part.delta.content or "" for part in parts) == whole.message.content
        entries = [entry for part in parts[1:] for entry in part.logprobs.content]
        assert entries == whole.logprobs.content

    def test_logprob_bytes_spell_the_text(self, gpt):
        (choice,) = gpt.chat.completions.create(
            model="tiny", messages=HELLO, logprobs=True, extra_body=says("Köln 🌧")
        ).choices
        spelt = b"".join(bytes(entry.bytes) for entry in choice.logprobs.content)
        assert (choice.message.content, spelt.decode()) == ("Köln 🌧", "Köln 🌧<|im_end|>")

    def test_a_tool_call_and_its_result(self, gpt, server):
        request = {"model": "tiny", "tools": [{"type": "function", "function": FUNCTION}]}
        forced = request | {"messages": HELLO, "tool_choice": "required", "extra_body": CALL_SOON}
        (choice,) = gpt.chat.completions.create(**forced).choices
        (call,) = choice.message.tool_calls
        assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
        assert is_weather(json.loads(call.function.arguments))
        with gpt.chat.completions.stream(**forced) as stream:
            (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
        assert streamed.function.arguments == call.function.arguments

        result = {"role": "tool", "tool_call_id": call.id, "content": "rain"}
        reply = gpt.chat.completions.create(
            **request,
            messages=[*HELLO, choice.message, result],
            max_tokens=1,
            extra_body={"return_token_ids": True},
        )
        prompt = server.call("/detokenize", {"tokens": reply.prompt_token_ids})["prompt"]
        assert '"arguments": {"city": ' in prompt

    def test_a_named_tool_ends_with_stop(self, gpt):
        tool = {"type": "function", "function": FUNCTION}
        (choice,) = gpt.chat.completions.create(
            model="tiny", messages=HELLO, tools=[tool], tool_choice=tool, extra_body=CALL_SOON
        ).choices
        assert (choice.finish_reason, len(choice.message.tool_calls)) == ("stop", 1)

    def test_a_json_schema(self, gpt):
        reply = gpt.chat.completions.parse(model="tiny", messages=HELLO, response_format=Weather)
        assert isinstance(reply.choices[0].message.parsed, Weather)

    def test_errors_are_the_clients_own(self, gpt):
        with pytest.raises(openai.NotFoundError):
            gpt.chat.completions.create(model="other", messages=HELLO)
        with pytest.raises(openai.AuthenticationError):
            gpt.with_options(api_key="wrong").models.list()
        with pytest.raises(openai.BadRequestError) as refused:
            gpt.chat.completions.create(model="tiny", messages=HELLO, temperature=3)
        assert refused.value.param == "temperature"


class TestOpenAiResponses:
    def test_reasoning_and_text_streamed_and_whole(self, gpt):
        extra = NO_MARKERS | says("Rain.") | {"thinking_token_budget": 6}
        request = {"model": "tiny", "input": "Hi", "reasoning": {"effort": "high"}}
        whole = gpt.responses.create(**request, extra_body=extra)
        assert [item.type for item in whole.output] == ["reasoning", "message"]
        assert (whole.status, whole.output_text) == ("completed", "Rain.")
        assert whole.usage.output_tokens_details.reasoning_tokens >= 6
        with gpt.responses.stream(**request, extra_body=extra) as stream:
            events = list(stream)
            assert stream.get_final_response().output_text == "Rain."
        assert [event.sequence_number for event in events] == list(range(len(events)))
        thought = "".join(e.delta for e in events if e.type == "response.reasoning_text.delta")
        assert thought == whole.output[0].content[0].text

    def test_a_call_goes_back_as_chat_would_have_it(self, gpt, server):
        tools = [{"type": "function", **FUNCTION}, {"type": "web_search"}]
        request = {"model": "tiny", "instructions": "Be brief", "tools": tools}
        with gpt.responses.stream(
            **request, input=HELLO, tool_choice="required", extra_body=CALL_SOON
        ) as stream:
            deltas = [e.delta for e in stream if e.type.endswith("function_call_arguments.delta")]
            (call,) = stream.get_final_response().output
        assert "".join(deltas) == call.arguments and is_weather(json.loads(call.arguments))

        result = {"type": "function_call_output", "call_id": call.call_id, "output": "rain"}
        reply = gpt.responses.create(**request, input=[*HELLO, call, result], max_output_tokens=1)
        function = {"name": "weather", "arguments": call.arguments}
        as_chat = [
            {"role": "system", "content": "Be brief"},
            *HELLO,
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "rain"},
        ]
        chat_tools = [{"type": "function", "function": FUNCTION}]
        assert reply.usage.input_tokens == len(prompt_of(server, as_chat, tools=chat_tools))

    def test_a_json_schema(self, gpt):
        reply = gpt.responses.parse(model="tiny", input="Hi", text_format=Weather)
        assert isinstance(reply.output_parsed, Weather)

    def test_a_cut_answer_is_incomplete(self, gpt):
        reply = gpt.responses.create(
            model="tiny",
            input="Hi",
            max_output_tokens=5,
            include=["message.output_text.logprobs"],
            extra_body=NO_MARKERS,
        )
        assert (reply.status, reply.incomplete_details.reason) == (
            "incomplete",
            "max_output_tokens",
        )
        assert len(reply.output[0].content[0].logprobs) == 5

    @pytest.mark.parametrize(("asked", "used"), [("minimal", "low"), ("xhigh", "high")])
    def test_an_unsupported_effort_becomes_the_nearest(self, gpt, server, asked, used):
        reply = gpt.responses.create(
            model="tiny", input=HELLO, reasoning={"effort": asked}, max_output_tokens=8
        )
        message = server.chat(reasoning_effort=used, max_tokens=8)["choices"][0]["message"]
        assert reply.output[0].content[0].text == message["reasoning"]

    def test_only_the_first_message_is_a_system_message(self, gpt, server):
        def message(role, content):
            return {"role": role, "content": content}

        items = [message("developer", "Two"), *HELLO, message("developer", "Three")]
        reply = gpt.responses.create(
            model="tiny", instructions="One", input=items, max_output_tokens=1
        )
        as_chat = [message("system", "One\n\nTwo"), *HELLO, message("user", "Three")]
        assert reply.usage.input_tokens == len(prompt_of(server, as_chat))


class TestAnthropic:
    REQUEST = {"model": "tiny", "messages": HELLO, "max_tokens": 200}  # noqa: RUF012

    def test_thinking_and_text_streamed_and_whole(self, claude):
        request = self.REQUEST | {"thinking": {"type": "enabled", "budget_tokens": 6}}
        request["extra_body"] = NO_MARKERS | says("Rain.")
        whole = claude.create(**request)
        assert [block.type for block in whole.content] == ["thinking", "text"]
        assert (whole.content[1].text, whole.stop_reason) == ("Rain.", "end_turn")
        with claude.stream(**request) as stream:
            assert "".join(stream.text_stream) == "Rain."
            streamed = stream.get_final_message()
        assert streamed.content[0].thinking == whole.content[0].thinking
        assert streamed.usage.output_tokens == whole.usage.output_tokens

    def test_reasons_to_stop(self, claude):
        extra = says("one, two, three")
        reply = claude.create(**self.REQUEST, stop_sequences=[", t"], extra_body=extra)
        assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", ", t")
        assert reply.content[0].text == "one"
        cut = claude.create(**self.REQUEST | {"max_tokens": 2}, extra_body=extra)
        assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)

    def test_a_tool_call_and_its_result(self, claude, server):
        tools = [{"name": "weather", "input_schema": WEATHER}]
        forced = self.REQUEST | {"tools": tools, "tool_choice": {"type": "any"}}
        whole = claude.create(**forced, extra_body=CALL_SOON)
        (call,) = whole.content
        assert (whole.stop_reason, call.name) == ("tool_use", "weather") and is_weather(call.input)
        with claude.stream(**forced, extra_body=CALL_SOON) as stream:
            assert stream.get_final_message().content[0].input == call.input

        result = {"type": "tool_result", "tool_use_id": call.id, "content": "rain"}
        history = [
            *HELLO,
            {"role": "assistant", "content": whole.content},
            {"role": "user", "content": [result, {"type": "text", "text": "So?"}]},
        ]
        function = {"name": "weather", "arguments": json.dumps(call.input)}
        as_chat = [
            *HELLO,
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "rain"},
            {"role": "user", "content": "So?"},
        ]
        counted = claude.count_tokens(model="tiny", messages=history).input_tokens
        assert counted == len(prompt_of(server, as_chat))

    def test_a_json_schema(self, claude):
        assert isinstance(
            claude.parse(**self.REQUEST, output_format=Weather).parsed_output, Weather
        )

    def test_the_billing_header_does_not_defeat_the_cache(self, claude):
        def usage(nonce):
            texts = (f"x-anthropic-billing-header: cch={nonce};", "Follow these rules. " * 20)
            system = [{"type": "text", "text": text} for text in texts]
            return claude.create(**self.REQUEST | {"max_tokens": 1}, system=system).usage

        cold, warm = usage("1"), usage("22222")
        total = cold.input_tokens + cold.cache_read_input_tokens
        assert warm.input_tokens + warm.cache_read_input_tokens == total
        assert warm.cache_read_input_tokens > total / 2

    def test_a_last_assistant_message_is_continued(self, claude, server):
        messages = [*HELLO, {"role": "assistant", "content": "It is"}]
        prompt = prompt_of(
            server, messages, continue_final_message=True, add_generation_prompt=False
        )
        assert claude.count_tokens(model="tiny", messages=messages).input_tokens == len(prompt)

    def test_errors_have_anthropics_form(self, claude):
        image = {"type": "image", "source": {"type": "base64", "data": ""}}
        with pytest.raises(anthropic.BadRequestError) as refused:
            claude.create(**self.REQUEST | {"messages": [{"role": "user", "content": [image]}]})
        assert refused.value.body["error"]["type"] == "invalid_request_error"
        assert "messages[0].content[0].type" in refused.value.body["error"]["message"]
