"""The requests that both engines are given."""

import itertools
from pathlib import Path

from versus.process import Json, json_lines

FOLDER = Path(__file__).resolve().parents[1] / "prompts"

TASKS = ["Explain", "Write a short story about", "List five facts about", "Write a quiz on"]
TOPICS = [
    "volcanoes",
    "compound interest",
    "binary search",
    "the printing press",
    "sourdough bread",
    "migrating birds",
    "prime numbers",
    "electric trains",
    "the tides",
]


def from_file(path: Path, count: int | None, tokens: int) -> list[Json]:
    """`count` greedy requests, spread evenly over the file so that each kind of task has some."""
    bodies = json_lines(path.read_text(encoding="utf-8-sig"))
    count = min(count or len(bodies), len(bodies))
    chosen = (bodies[index * len(bodies) // count] for index in range(count))
    return [{**body, "temperature": 0, "max_tokens": tokens} for body in chosen]


def short(count: int, tokens: int) -> list[Json]:
    """Up to 36 different requests with brief prompts, so that many clients mostly decode."""
    pairs = zip(itertools.cycle(TASKS), itertools.cycle(TOPICS))
    return [
        {
            "messages": [
                {"role": "system", "content": "Be helpful."},
                {"role": "user", "content": f"{task} {topic}."},
            ],
            "temperature": 0,
            "max_tokens": tokens,
        }
        for task, topic in itertools.islice(pairs, count)
    ]
