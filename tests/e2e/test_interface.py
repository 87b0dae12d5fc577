"""Commands, flags, JSON fields, routes and metric names that programs may rely on.

interface.txt lists them, and no release may drop one. To add the new ones to it, run this file with
OUTRIDER_PIN_INTERFACE=1.
"""

import json
import os
import re
from pathlib import Path

from commands import as_lines, generate, greedy, run
from serving import CHAT, CHAT_FLAGS, COMPLETIONS, HELLO, WEATHER, events_of, serve

PINNED = Path(__file__).with_name("interface.txt")
# Which fields appear depends on the tokens, and these make them the same on any machine.
STEADY = ("--draft-policy", "chain", "--dtype", "float32")
BRIEF = {"temperature": 0, "ignore_eos": True, "max_tokens": 6}
TOOL = {"name": "weather", "parameters": WEATHER}
GETS = ("/", "/health", "/ping", "/metrics", "/version", "/v1/models", "/tokenizer_info")
POSTS = [
    ("/ping", {}),
    ("/tokenize", {"prompt": "Hi", "return_token_strs": True}),
    ("/detokenize", {"tokens": [50]}),
    (COMPLETIONS, BRIEF | {"prompt": [20, 30], "logprobs": 0, "return_token_ids": True}),
    (CHAT, BRIEF | {"messages": HELLO, "logprobs": True, "top_logprobs": 1}),
    (
        CHAT,
        {
            "messages": HELLO,
            "temperature": 0,
            "thinking_token_budget": 2,
            "tools": [{"type": "function", "function": TOOL}],
            "tool_choice": {"type": "function", "function": {"name": "weather"}},
            "max_tokens": 200,
        },
    ),
    ("/v1/responses", {"input": "Hi", "temperature": 0, "max_output_tokens": 6}),
    ("/v1/messages", {"messages": HELLO, "temperature": 0, "max_tokens": 6}),
    ("/v1/responses/input_tokens", {"input": "Hi"}),
    ("/v1/messages/count_tokens", {"messages": HELLO}),
]
STREAMED = (COMPLETIONS, CHAT, "/v1/responses", "/v1/messages")


def fields(value, path=""):
    """The path of every key. A list of top logprobs may be keyed by tokens, which are data."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith("logprobs.top_logprobs[]"):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from fields(item, f"{path}.{key}")


def flags(outrider):
    listing = run(outrider, "--help").stdout.split("ommands:\n")[1].split("\n\n")[0]
    for command in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        yield f"command {command}"
        for line in run(outrider, command, "--help").stdout.splitlines():
            if heading := re.match(r" {1,8}(-[\w-]+(?:, ?-[\w-]+)*)", line):
                yield from (f"flag {command} {f}" for f in re.findall(r"-[\w-]+", heading[1]))


def command_fields(outrider, checkpoints):
    model, drafter = checkpoints / "llama", checkpoints / "llama.eagle3-speculators"
    pair = (model, "--drafter", drafter, *STEADY, "--threads", "1")
    request = greedy([20, 30, 40], logprobs=1, prompt_logprobs=1)
    requests = [request, request | {"n": 2, "temperature": 1, "seed": 1}, {"prompt": 1.5}]
    replies = generate(outrider, model, requests, *pair[1:], "--trace", status=1)
    yield from (f"json generate {path}" for reply in replies for path in fields(reply))

    prompts = ("--input", "-")
    for status, command, *arguments in [
        (0, "check", *pair),
        (0, "check", *pair, "--probe"),
        (1, "check", *pair, "--drafter-taps", "1"),
        (0, "bench", *pair, *prompts, "--rows", "2", "--repeats", "1", "--prefill-tokens", "16"),
        (0, "bench", *pair, *prompts, "--drafter", "suffix"),
        (0, "compare", model, *pair, *prompts),
    ]:
        lines = as_lines([greedy([20, 30, 40]), greedy([50, 60])])
        done = run(outrider, command, *arguments, "--json", stdin=lines, status=status)
        yield from (f"json {command} {path}" for path in fields(json.loads(done.stdout)))


def server_interface(outrider, checkpoints):
    model = checkpoints / "llama"
    detail = ("--per-request-spec-decode-metrics", "detailed")
    with serve(outrider, model, "--drafter", model, *STEADY, *detail, *CHAT_FLAGS) as server:
        for path, body in [*POSTS, *((path, None) for path in GETS)]:
            route = f"{'GET' if body is None else 'POST'} {path}"
            with server.open(path, body) as response:
                text = response.read().decode()
            assert response.status == 200, text
            yield f"route {route}"
            if text and "json" in response.headers["Content-Type"]:
                yield from (f"json {route} {field}" for field in fields(json.loads(text)))
            if path == "/metrics":
                yield from (f"metric {name}" for name in re.findall(r"# TYPE (\S+)", text))
            if path in STREAMED:
                with server.open(path, body | {"stream": True}) as response:
                    events = list(events_of(response))
                yield from (f"event {path} {f}" for event in events for f in fields(event))
                yield from (f"error {path} {f}" for f in fields(server.call(path, b"[", 400)))


def test_the_interface_is_as_pinned(outrider, checkpoints):
    found = {
        *flags(outrider),
        *command_fields(outrider, checkpoints),
        *server_interface(outrider, checkpoints),
    }
    pinned = set(PINNED.read_text().splitlines())
    assert sorted(pinned - found) == [], "these were released, and must stay"
    if os.environ.get("OUTRIDER_PIN_INTERFACE"):
        PINNED.write_text("".join(f"{line}\n" for line in sorted(found)))
    else:
        assert sorted(found - pinned) == [], "pin these: see the top of this file"
