#!/usr/bin/env python3
"""Prints the cases of grammar_benchmark, one on each line."""

import json
from typing import Any

PROSE = "the quick brown fox jumps over a lazy dog and runs back home again " * 3 + "today"
TEXT = {"type": "string"}


def show(name: str, body: dict[str, Any], output: str) -> None:
    print(json.dumps({"name": name, "body": body, "output": output}))


def show_schema(name: str, schema: dict[str, Any], value: Any) -> None:
    show(name, {"structured_outputs": {"json": schema}}, json.dumps(value))


def record(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def main() -> None:
    formats = {name: TEXT | {"format": name} for name in ("date-time", "email", "uri")}
    values = {"date-time": "2024-02-29T12:00:00Z", "email": "a@b.org", "uri": "https://b.org/c"}
    show_schema(
        "Text, a time, an email and a URL",
        record({"text": TEXT} | formats),
        {"text": PROSE} | values,
    )
    show_schema(
        "Any object", {"type": "object"}, {word: [PROSE[:20], 1.5] for word in PROSE.split()}
    )
    show_schema("A string with `maxLength` 250", TEXT | {"maxLength": 250}, PROSE)
    show_schema(
        "A set of 100 strings",
        {"items": TEXT, "uniqueItems": True},
        [f"item {i}" for i in range(100)],
    )
    show_schema(r"Pattern `^(\S+\s*){1,50}$`", TEXT | {"pattern": r"^(\S+\s*){1,50}$"}, PROSE)
    show(r"Regex `(\w+\s?){1,100}`", {"structured_outputs": {"regex": r"(\w+\s?){1,100}"}}, PROSE)
    show(
        "Words, in EBNF",
        {"structured_outputs": {"grammar": 'root ::= [a-z]+ (" " [a-z]+)*'}},
        PROSE,
    )
    numbers = {
        f"n{i}": {"type": "number", "minimum": -i - 1e300, "maximum": 987654321.98765 + i}
        for i in range(200)
    }
    show_schema("200 numbers with bounds", record(numbers), dict.fromkeys(numbers, -33.8688197))
    tools = [
        {
            "name": f"tool_{i}",
            "strict": True,
            "parameters": record({f"text_{i}": TEXT, "count": {"type": "integer", "maximum": i}}),
        }
        for i in range(1000)
    ]
    call = json.dumps({"name": "tool_500", "arguments": {"text_500": PROSE, "count": 7}})
    show("1,000 strict tools", {"tools": tools}, f"<tool_call>\n{call}\n</tool_call>")


if __name__ == "__main__":
    main()
