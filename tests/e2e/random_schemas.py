"""Draws JSON Schemas, patterns and values from pools so small that they often meet."""

import itertools
import json

KEYS = ["a", "b", "ab", "é"]
STRINGS = ["", "a", "b", "ab", "aa", "ba", "abc", "1", "a1", 'a"', "\\", "a\n", "é", "😀", "null"]
NUMBERS = [0, 1, 2, 3, 5, 6, 10, -1, -4, 0.5, 1.5, -2.25, 1e-8, 0.1234567, -33.8688197, 10**12]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]

# These mean the same in every dialect.
ATOMS = ["a", "b", "[ab]", "[^a]", "[0-9]", '"', r"\\", r"\n", "é", "[a-z😀]"]
DIALECT_ATOMS = [".", r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", r"[^\w]", r"[\s\S]", " "]


QUANTIFIERS = ["", "", "", "", "?", "*", "+", "{2}", "{1,3}", "{2,}", "*?"]


def draw_pattern(random, atoms=ATOMS, assertions=("^", "$"), repeats_groups=False, depth=2):
    """Where a group repeats, Python can take for ever to judge a long text."""

    def inner():
        return draw_pattern(random, atoms, assertions, repeats_groups, depth - 1)

    def part():
        roll = random.random()
        if roll < 0.08:
            return random.choice(assertions)
        if depth and roll < 0.18:
            return f"(?{random.choice('=!')}{inner()})"
        if depth and roll < 0.35:
            quantifier = random.choice(QUANTIFIERS if repeats_groups else ["", "?"])
            return f"(?:{inner()}|{inner()}){quantifier}"
        return random.choice(atoms) + random.choice(QUANTIFIERS)

    body = "".join(part() for _ in range(random.randint(1, 3)))
    return random.choice(["", "^"]) + body + random.choice(["", "$"]) if depth == 2 else body


def draw_value(random, depth=2):
    kind = random.choice(TYPES if depth else TYPES[:5])
    if kind == "array":
        return [draw_value(random, depth - 1) for _ in range(random.randint(0, 3))]
    if kind == "object":
        return {k: draw_value(random, depth - 1) for k in random.sample(KEYS, random.randint(0, 3))}
    return random.choice(
        {"null": [None], "boolean": [False, True], "string": STRINGS}.get(kind, NUMBERS)
    )


class Draw:
    """One schema. `is_whole` says that it leaves out no valid value on purpose: it lists no
    properties without saying what other keys may be, and implies no type."""

    def __init__(self, random, kind=None):
        self.random = random
        self.is_whole = random.random() < 0.75
        self.may_refer = False
        shared = self.schema(1)
        self.may_refer = True
        self.root = self.schema(3, kind)
        if isinstance(self.root, dict):
            self.root["$defs"] = {"shared": shared}

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def some(self, pool, most=2):
        return self.random.sample(pool, self.random.randint(1, most))

    def child(self, depth):
        return {"$ref": "#"} if self.may_refer and self.maybe(0.04) else self.schema(depth - 1)

    def schema(self, depth, kind=None):
        random = self.random
        if not kind and self.maybe(0.05):
            return self.maybe(0.8)
        kind = kind or random.choice(TYPES + TYPES[2:] if depth > 0 else TYPES[:5])
        schema = {}
        if self.maybe(0.75) or (self.is_whole and kind in ("array", "object")):
            schema["type"] = sorted({kind, random.choice(TYPES)}) if self.maybe(0.2) else kind
        choices = {"integer": self.number, "number": self.number, "string": self.string}
        choices |= {"array": self.array, "object": self.object}
        schema |= choices.get(kind, lambda depth: {})(depth)
        if self.maybe(0.08):
            schema["enum"] = [self.value(schema) for _ in range(4)]
        if self.maybe(0.03):
            schema["const"] = self.value(schema)
        if self.may_refer and self.maybe(0.05):
            schema["$ref"] = "#/$defs/shared"

        def branch():
            return self.schema(depth - 1, kind if self.maybe(0.7) else None)

        for keyword, chance in [("anyOf", 0.12), ("oneOf", 0.08), ("allOf", 0.06)]:
            if depth > 0 and self.maybe(chance):
                schema[keyword] = [branch() for _ in range(random.randint(1, 3))]
        if depth > 0 and self.maybe(0.05):
            schema["not"] = branch()
        if depth > 0 and self.maybe(0.05):
            schema |= {keyword: branch() for keyword in ["if", *self.some(["then", "else"])]}
        return schema

    def sizes(self, noun):
        bounds = zip(("min", "max"), sorted(self.random.choices(range(4), k=2)), strict=True)
        return {end + noun: size for end, size in bounds if self.maybe(0.25)}

    def number(self, depth):
        low, high = sorted(self.random.choices(NUMBERS, k=2))
        schema = {}
        if self.maybe(0.5):
            schema[self.random.choice(["minimum", "exclusiveMinimum"])] = low
        if self.maybe(0.5):
            schema[self.random.choice(["maximum", "exclusiveMaximum"])] = high
        if self.maybe(0.25):  # the judge sees doubles, so each step is one exactly
            schema["multipleOf"] = self.random.choice([2, 3, 5, 0.5, 0.25, 1.5])
        return schema

    def string(self, depth):
        return self.sizes("Length") | (
            {"pattern": draw_pattern(self.random)} if self.maybe(0.5) else {}
        )

    def array(self, depth):
        schema = self.sizes("Items")
        if self.maybe():
            schema["prefixItems"] = [self.child(depth) for _ in range(self.random.randint(1, 2))]
        if self.maybe(0.7):
            schema["items" if self.maybe(0.9) else "unevaluatedItems"] = self.child(depth)
        if self.maybe():
            schema["uniqueItems"] = True
        return schema

    def object(self, depth):
        schema = self.sizes("Properties")
        if self.maybe(0.7):
            schema["properties"] = {key: self.child(depth) for key in self.some(KEYS, 3)}
        if self.maybe(0.2):
            patterns = self.some(["^a", "b$", "^[^a]+$", "^a+$"])
            schema["patternProperties"] = {pattern: self.child(depth) for pattern in patterns}
        if self.maybe(0.5):
            schema["required"] = self.some(list(schema.get("properties", KEYS)) * 2)[:1]
        if self.maybe(0.1):
            schema["propertyNames"] = (
                self.string(0) if self.maybe(0.5) else {"enum": self.some(KEYS, 3)}
            )
        if self.maybe(0.08):
            schema["dependentRequired"] = {self.random.choice(KEYS): self.some(KEYS)}
        if self.is_whole or self.maybe():
            keyword = "additionalProperties" if self.maybe(0.9) else "unevaluatedProperties"
            schema[keyword] = self.maybe(0.5) if self.maybe(0.6) else self.child(depth)
        return schema

    def value(self, schema, depth=3):
        """One that has a fair chance to fit."""
        random = self.random
        if not isinstance(schema, dict) or depth == 0 or self.maybe(0.1):
            return draw_value(random, min(depth, 1))
        if "const" in schema or "enum" in schema:
            return random.choice(schema.get("enum") or [schema["const"]])
        branches = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
        if branches and self.maybe(0.5):
            return self.value(random.choice(branches), depth)
        kind = schema.get("type", TYPES)
        kind = random.choice(kind) if isinstance(kind, list) else kind
        if kind == "array":
            items = schema.get("prefixItems", []) + [schema.get("items")] * 3
            return [self.value(item, depth - 1) for item in items[: random.randint(0, 3)]]
        if kind == "object":
            parts = schema.get("properties", {})
            keys = dict.fromkeys(schema.get("required", []) + self.some([*parts, *KEYS]))
            return {key: self.value(parts.get(key), depth - 1) for key in keys}
        return random.choice(
            {"null": [None], "boolean": [False, True], "string": STRINGS}.get(kind, NUMBERS)
        )


def spellings(value, is_ascii):
    """Its JSON, with keys in every order."""
    if isinstance(value, list):
        for items in itertools.product(*(spellings(item, is_ascii) for item in value)):
            yield "[" + ", ".join(items) + "]"
    elif isinstance(value, dict):
        for keys in itertools.permutations(value):
            for parts in itertools.product(*(spellings(value[key], is_ascii) for key in keys)):
                names = (json.dumps(key, ensure_ascii=is_ascii) for key in keys)
                yield "{" + ", ".join(f"{n}: {p}" for n, p in zip(names, parts, strict=True)) + "}"
    else:
        yield json.dumps(value, ensure_ascii=is_ascii)
