"""Structured output that finishes is valid, and valid values can be written.

Python's libraries judge what tests/grammar/driver samples. OUTRIDER_SCHEMAS sets how many schemas
are drawn, and `pytest -s` shows the counts.
"""

import datetime
import decimal
import enum
import ipaddress
import itertools
import json
import os
import re
import subprocess
import uuid
from collections import Counter
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator, ValidationError, validators
from random_schemas import ATOMS, DIALECT_ATOMS, Draw, draw_pattern, spellings

SCHEMAS = int(os.environ.get("OUTRIDER_SCHEMAS", 300))
MOST_SPELLINGS = 150
EMPTY = "no value fits"
REFUSALS = [
    EMPTY,
    "oneOf, not or if",
    "uniqueItems",
    "too complex",
    "refers to itself",
    "format for calls",
]


@pytest.fixture(scope="module")
def ask(outrider):
    program = Path(outrider).with_name("grammar_driver")
    if not program.is_file():
        pytest.fail(f"{program} is missing: run `make test`", pytrace=False)
    with subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as driver:

        def answer(texts=(), samples=8, **question):
            if "schema" in question:
                question["schema"] = json.dumps(question["schema"])
            print(
                json.dumps(question | {"texts": texts, "samples": samples}),
                file=driver.stdin,
                flush=True,
            )
            reply = json.loads(driver.stdout.readline())
            assert "fault" not in reply, (reply, question)
            return reply

        yield answer


def check_multiple(validator, step, value, schema):
    """jsonschema's own check divides doubles, which misjudges long integers."""
    if validator.is_type(value, "number") and Fraction(value) % Fraction(step):
        yield ValidationError("not a multiple")


Judge = validators.extend(Draft202012Validator, {"multipleOf": check_multiple})


def judge_of(schema):
    """In Python `$` also matches before a last line break, which it does not in a schema."""
    text = re.sub(r"\$(?!ref|defs)", r"\\\\Z", json.dumps(schema))
    return Judge(json.loads(text)).is_valid


def without_repeated_keys(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def check_samples(reply, schema, counts):
    counts["schemas"] += 1
    if "refusal" in reply:
        reasons = [reason for reason in REFUSALS if reason in reply["refusal"]]
        assert reasons, (reply, schema)
        counts[f"refused: {reasons[0]}"] += 1
    is_valid = judge_of(schema)
    for text in reply.get("samples", []):
        assert is_valid(json.loads(text, object_pairs_hook=without_repeated_keys)), (
            text,
            json.dumps(schema),
        )
        counts["finished samples"] += 1


def test_drawn_schemas_allow_exactly_their_values(ask):
    counts = Counter()
    for seed in range(SCHEMAS):
        draw = Draw(Random(seed))
        values = [draw.value(draw.root) for _ in range(12)]
        ways = [list(itertools.islice(spellings(v, seed % 2), MOST_SPELLINGS)) for v in values]
        reply = ask(schema=draw.root, texts=[text for texts in ways for text in texts])
        check_samples(reply, draw.root, counts)
        if EMPTY not in reply.get("refusal", EMPTY):
            continue
        is_valid = judge_of(draw.root)
        verdicts = iter(reply.get("accepted", itertools.repeat(False)))
        for value, texts in zip(values, ways, strict=True):
            is_accepted = any([next(verdicts) for _ in texts])
            if not is_valid(value):
                assert not is_accepted, (texts[0], json.dumps(draw.root))
                counts["invalid values kept out"] += 1
            elif draw.is_whole and len(texts) < MOST_SPELLINGS:
                assert is_accepted, (texts[0], json.dumps(draw.root))
                counts["valid values accepted"] += 1
    print(dict(counts))
    assert counts["finished samples"] > 5 * SCHEMAS
    assert counts["valid values accepted"] > 2 * SCHEMAS


@pytest.mark.parametrize("parser", ["hermes", "qwen3_xml", "glm47", "muse_glimmer"])
def test_calls_under_drawn_schemas_are_read_back_as_valid(ask, parser):
    counts = Counter()
    for seed in range(SCHEMAS // 10):
        schema = Draw(Random(seed), "object").root | {"type": "object"}
        check_samples(ask(schema=schema, parser=parser), schema, counts)
    print(dict(counts))
    assert counts["finished samples"] > 3 * counts["schemas"]


def test_drawn_patterns_agree_with_python(ask):
    texts = ["".join(t) for n in range(4) for t in itertools.product("ab1 \n", repeat=n)][1:]
    matches = 0
    too_complex = []
    for seed in range(SCHEMAS // 3):
        pattern = draw_pattern(
            Random(seed), ATOMS + DIALECT_ATOMS, ("^", "$", r"\b", r"\B"), repeats_groups=True
        )
        judge = re.compile(pattern.replace("$", r"\Z")).fullmatch
        reply = ask(regex=pattern, texts=texts)
        if "too complex" in reply.get("refusal", ""):
            too_complex.append(pattern)
            continue
        expected = [bool(judge(text)) for text in texts]
        assert reply.get("accepted", [False] * len(texts)) == expected, pattern
        # Python's \B never matches an empty text, and it can take for ever over a long one.
        assert all(judge(text) for text in reply.get("samples", []) if 0 < len(text) < 12), (
            pattern,
            reply,
        )
        matches += sum(expected)
    assert matches > SCHEMAS
    assert len(too_complex) <= SCHEMAS // 300, too_complex


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(pydantic.BaseModel, frozen=True):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(ge=1, le=2)]


class Pack(pydantic.BaseModel):
    kind: Literal["pack"]
    members: list[Annotated["Cat | Pack", pydantic.Field(discriminator="kind")]]


UTC = datetime.timezone.utc
CAT = Cat(kind="cat", lives=2)

# A type, a valid value, and JSON that is not.
PYDANTIC = [
    (set[str], {"a", "b", "é"}, '["é", "\\u00e9"]'),
    (set[float], {1.0, 2.5}, "[1, 1.0]"),
    (set[Colour], set(Colour), '["red", "red"]'),
    (set[tuple[bool, bool]], {(True, False), (True, True)}, "[[true, true], [true, true]]"),
    (frozenset[Cat], frozenset([CAT]), json.dumps([CAT.model_dump()] * 2)),
    (uuid.UUID, uuid.UUID(int=7), '"7"'),
    (pydantic.UUID4, uuid.UUID(int=7, version=4), f'"{uuid.UUID(int=7)}"'),
    (datetime.date, datetime.date(2024, 2, 29), '"1900-02-29"'),
    (datetime.datetime, datetime.datetime(2000, 2, 29, 1, 2, 3, 4, UTC), '"2023-04-31T00:00:00Z"'),
    (datetime.time, datetime.time(23, 59, tzinfo=UTC), '"24:00:00Z"'),
    (ipaddress.IPv4Address, ipaddress.ip_address("10.0.0.255"), '"10.0.0.256"'),
    (ipaddress.IPv6Address, ipaddress.ip_address("2001:db8::1"), '"1::2::3"'),
    (pydantic.constr(pattern="^ID-", max_length=6), 'ID-"\n7', '"ID-1234"'),
    (pydantic.conint(multiple_of=7, gt=-15, lt=99), -14, "15"),
    (pydantic.confloat(gt=-34, lt=1), -33.8688197, "0.99999999999999999999"),
    (pydantic.confloat(multiple_of=0.01, ge=0, le=100), 19.99, "19.999"),
    (tuple[int, str | None], (1, None), '[1, "a", 2]'),
    (dict[Colour, int], {Colour.GREEN: 1}, '{"red": 1, "red": 2}'),
    (Pack, Pack(kind="pack", members=[CAT, Pack(kind="pack", members=[])]), '{"kind": "cat"}'),
]

# Their schemas say less than pydantic checks, so samples may not load.
PYDANTIC_IN_PART = [
    (pydantic.HttpUrl, pydantic.HttpUrl("https://a@[::1]:80/b%20?c=d#e"), '"see the guide"'),
    (decimal.Decimal, decimal.Decimal("12.50"), "null"),
    (datetime.timedelta, datetime.timedelta(days=400, seconds=1.5), '"P"'),
]


@pytest.mark.parametrize(("kind", "valid", "invalid"), PYDANTIC + PYDANTIC_IN_PART)
def test_pydantic_types(ask, kind, valid, invalid):
    adapter = pydantic.TypeAdapter(kind)
    text = json.dumps(adapter.dump_python(valid, mode="json"))
    reply = ask(schema=adapter.json_schema(), texts=[text, invalid], samples=20)
    assert reply["accepted"] == [True, False]
    assert reply["samples"]
    if (kind, valid, invalid) in PYDANTIC:
        for sample in reply["samples"]:
            loaded = adapter.validate_json(sample)
            assert not isinstance(loaded, set | frozenset) or len(loaded) == len(json.loads(sample))
