"""Timing a server from outside, in the same way for both engines."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from versus.process import Json, serving


def throughput(command: Sequence[object], requests: list[Json], clients: int) -> Json:
    """Output tokens per second of wall time, prefill included."""
    with serving(command) as server, ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        replies = list(pool.map(server.complete, requests))
        seconds = time.perf_counter() - start
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    return {"tokens": tokens, "seconds": seconds, "throughput": tokens / seconds}


def repeated_prompt(command: Sequence[object], text: str, length: int, tokens: int) -> Json:
    """The time to the first token, and the last chunk, when a prompt is new and when it is not."""
    result = {}
    with serving(command) as server:
        prompt = server.post("/tokenize", {"prompt": text})["tokens"][:length]
        body = {"prompt": prompt, "temperature": 0, "ignore_eos": True, "max_tokens": tokens}
        for name in ("cold", "cached"):
            start = time.perf_counter()
            chunks = server.stream({**body, "return_token_ids": True})
            next(chunk for chunk in chunks if chunk["choices"][0].get("token_ids"))
            result[name] = {"seconds": time.perf_counter() - start, **list(chunks)[-1]}
    return result


def long_prompt(command: Sequence[object], text: str, length: int, tokens: int) -> Json:
    """Whole replies after a prompt that only the target has read: the drafter must catch up."""
    result = {}
    with serving(command) as server:
        prompt = server.post("/tokenize", {"prompt": text})["tokens"][:length]
        body = {"prompt": prompt, "temperature": 0, "ignore_eos": True, "max_tokens": tokens}
        plain = {**body, "num_speculative_tokens": 0}
        server.post("/v1/completions", {**plain, "max_tokens": 1})
        for name, request in (("plain", plain), ("drafted", body)):
            start = time.perf_counter()
            reply = server.post("/v1/completions", request)
            result[name] = {"seconds": time.perf_counter() - start, **reply}
    return result
