"""Sends requests, and holds every reply and event to the official SDKs' types, strictly."""

import json
from functools import cache

import anthropic.types
import openai.types
import pydantic
from openai.types import chat, responses
from serving import CHAT, COMPLETIONS, events_of

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
# The types of a whole reply and of an event.
TYPES = {
    COMPLETIONS: (openai.types.Completion, openai.types.Completion),
    CHAT: (chat.ChatCompletion, chat.ChatCompletionChunk),
    RESPONSES: (responses.Response, responses.ResponseStreamEvent),
    MESSAGES: (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
}
_adapter = cache(pydantic.TypeAdapter)


def checked(kind, value):
    _adapter(kind).validate_json(json.dumps(value), strict=True)
    return value


def whole(server, route, body):
    return checked(TYPES[route][0], server.call(route, body))


def streamed(server, route, body):
    with server.open(route, body | {"stream": True}) as response:
        assert response.status == 200, response.read()
        events = [event for event in events_of(response) if event != "[DONE]"]
    for event in events:
        if route == COMPLETIONS:  # the SDK's type does not allow the null that OpenAI sends too
            ended = [choice | {"finish_reason": "stop"} for choice in event["choices"]]
            checked(TYPES[route][1], event | {"choices": ended})
        else:
            checked(TYPES[route][1], event)
    return events


def ignored_in(server, route, body):
    """The names that the reply's header lists."""
    with server.open(route, body) as response:
        assert response.status == 200, response.read()
        listed = response.getheader("X-Outrider-Ignored")
    return listed.split(", ") if listed else []
