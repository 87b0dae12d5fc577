"""Prompt files as people have them."""

import json

import pytest
from commands import as_lines, generate, replies_in, run

TURNS = ["[INST] Why, {friend}?", 'Say "\\" ], \U0001f600 in Español']
SHAREGPT = [
    {"id": "x", "conversations": [{"from": "human", "value": turn}, {"from": "gpt", "value": "]"}]}
    for turn in TURNS
]
FILES = {
    "turns.jsonl": as_lines({"turns": [turn, "More"], "category": "qa"} for turn in TURNS),
    "questions.jsonl": as_lines({"question": turn} for turn in TURNS),
    "sharegpt.jsonl": as_lines(SHAREGPT),
    "sharegpt.json": json.dumps(SHAREGPT, indent=1),
    "one-line.json": json.dumps(SHAREGPT),
    "strings.json": json.dumps(TURNS, ensure_ascii=False),
    "indented.json": "\n".join(json.dumps(row, indent=1) for row in SHAREGPT),
    "plain.txt": "\n\n".join(TURNS),
}


@pytest.fixture(scope="module")
def chat(checkpoints):
    """A model and the flags that make it answer briefly, in a chat."""
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}"
    return [checkpoints / "llama", "--chat-template", template, "--max-tokens", 1]


def prompts_in(replies):
    return [reply["prompt_token_ids"] for reply in replies]


def bench(program, chat, file, *flags, **options):
    return run(program, "bench", *chat, "--parts", "plain", "--input", file, *flags, **options)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
def test_every_format_gives_the_same_prompts(outrider, chat, tmp_path, name, encoding):
    requests = [{"messages": [{"role": "user", "content": turn}]} for turn in TURNS]
    expected = prompts_in(generate(outrider, chat[0], requests, *chat[1:]))
    file = tmp_path / name
    file.write_bytes(("\ufeff" + FILES[name].replace("\n", "\r\n")).encode(encoding))
    done = run(outrider, "generate", *chat, "--input", file, "--json")
    assert prompts_in(replies_in(done)) == expected


@pytest.mark.parametrize("name", ["turns.jsonl", "sharegpt.json", "plain.txt"])
def test_capitals_in_the_name_and_old_mac_line_ends(outrider, chat, tmp_path, name):
    clean, odd = tmp_path / name, tmp_path / f"ODD-{name.upper()}"
    clean.write_text(FILES[name])
    odd.write_bytes(FILES[name].replace("\n", "\r").encode())
    expected, found = (
        prompts_in(replies_in(run(outrider, "generate", *chat, "--input", file, "--json")))
        for file in (clean, odd)
    )
    assert found == expected
    assert len(found) == len(TURNS)


def test_raw_keeps_the_template_off_a_files_turns(outrider, chat):
    rows = [{"prompt": "Why?"}, {"turns": ["Why?"]}]
    expected, found = prompts_in(generate(outrider, chat[0], rows, *chat[1:], "--raw"))
    assert found == expected


def test_generate_refuses_a_binary_file_before_loading(outrider, chat, tmp_path):
    file = tmp_path / "prompts.jsonl.gz"
    file.write_bytes(b"\x1f\x8b\x08\x00\x00")
    message = run(outrider, "generate", *chat, "--input", file, status=1).stderr
    assert "binary" in message
    assert "Loaded" not in message


def test_rows_of_public_data_sets(outrider, chat):
    user = {"role": "user", "content": "a\n\nb"}
    parts = [{"type": "text", "text": "a\n"}, {"type": "text", "text": "\nb"}]
    rows = [
        {"turns": [{"content": "a\n\nb"}]},
        {"conversations": [{"from": "GPT", "value": "c"}, {"from": "Human", "value": "a\n\nb"}]},
        {"conversations": [{"from": "human", "value": "a\n\nb"}], "tools": '[{"name": "f"}]'},
        {"conversation": [{"role": "user", "content": parts}]},
        {"instruction": "a", "input": "b", "output": "c"},
        {"instruction": "a", "context": "b", "response": "c"},
        {"question": "a", "context": "b"},
        {"prompt": [user]},
        {"prompt": "a\n\nb", "prompt_id": "7", "messages": [user], "system": ""},
        {"instruction": "a\n\nb", "input": float("nan"), "topic": "c", "type": "d", "label": 1},
        {"problem": "a\n\nb", "solution": "c", "reasoning": "d", "level": 1, "metadata": {"a": 1}},
    ]
    expected, *found = prompts_in(
        generate(outrider, chat[0], [{"messages": [user]}, *rows], *chat[1:])
    )
    assert found == [expected] * len(rows)


def test_a_table_is_read_as_text_with_a_warning(outrider, chat, tmp_path):
    file = tmp_path / "prompts.csv"
    file.write_text("prompt,category\nWhy?,qa\n")
    assert "the header too" in bench(outrider, chat, file).stderr
    assert "the header too" in run(outrider, "generate", *chat, "--input", file).stderr


@pytest.mark.parametrize(("content", "words"), [("\n", "found none"), ("Why?\n", ".txt")])
def test_generate_says_why_a_file_has_no_requests(outrider, chat, tmp_path, content, words):
    file = tmp_path / "prompts"
    file.write_text(content)
    assert words in run(outrider, "generate", *chat, "--input", file, status=1).stderr


def test_a_pipe_may_close_with_no_request(outrider, chat):
    assert generate(outrider, chat[0], []) == []


def test_a_line_that_does_not_decode_spoils_no_other(outrider, chat, tmp_path):
    file = tmp_path / "prompts.txt"
    file.write_bytes(b"caf\xe9\ntea\n")
    bad, good = replies_in(run(outrider, "generate", *chat, "--input", file, "--json", status=1))
    assert "save it as UTF-8" in bad["error"]["message"]
    assert (bad["line"], good["line"]) == (1, 2)
    assert good["token_ids"]


def test_only_a_requests_unread_keys_are_pointed_out(outrider, chat):
    rows = [{"prompt": [7], "id": 1, "answer": "a"}] * 2 + [{"question": "a", "level": 1}]
    rows.append({"prompt": [7], "temprature": 0})
    done = run(outrider, "generate", *chat, "--input", "-", stdin=as_lines(rows), status=1)
    assert done.stderr.count("has no effect") == done.stderr.count("`answer`") == 1
    assert "line 4: temprature" in done.stderr.replace("`", "")


def test_a_flag_overrides_every_name_for_the_length(outrider, chat):
    row = {"prompt": [7], "max_new_tokens": 9, "ignore_eos": True}
    done = bench(outrider, chat, "-", "--json", stdin=as_lines([row]))
    assert json.loads(done.stdout)["plain"]["tokens"] == 1


def test_a_question_given_as_a_prompt_is_pointed_out(outrider, chat):
    def answer(*flags):
        rows = as_lines([{"prompt": "Why?"}, {"prompt": "Why?"}, {"question": "Why?"}])
        done = run(outrider, "generate", *chat, "--input", "-", "--json", *flags, stdin=rows)
        return done.stderr.count("add --chat"), len(set(map(str, prompts_in(replies_in(done)))))

    assert answer() == (1, 2)
    assert answer("--chat") == answer("--raw") == (0, 1)


def test_plain_text_may_come_from_a_pipe(outrider, chat):
    done = bench(outrider, chat, "-", "--json", stdin=FILES["plain.txt"])
    assert json.loads(done.stdout)["plain"]["requests"] == 2


def test_an_array_may_be_longer_than_a_line_may(outrider, chat):
    rows = json.dumps([{"prompt": [7], "padding": "x" * 2**20}] * 65)
    done = bench(outrider, chat, "-", "--json", stdin=rows)
    assert json.loads(done.stdout)["plain"]["requests"] == 65


def test_an_empty_conversation_is_skipped_with_a_warning(outrider, chat):
    done = bench(outrider, chat, "-", "--json", stdin=as_lines([{"conversations": []}, *SHAREGPT]))
    assert json.loads(done.stdout)["plain"]["requests"] == 2
    assert "line 1" in done.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"turns": ["a"]}\n\n{"turns": ["b"\n', "line 3: the request: invalid JSON"),
        (b'prompt: "a"\n{"prompt": "b"}\n', "line 1: the request: invalid JSON"),
        (b'{"turns": ["a"]}\n{"answer": "b"}\n', "line 2: expected `prompt`"),
        (b'[\n "a",\n\n {\n  "turns": 7\n }\n]', "line 4, item 2: expected a list"),
        (b'["a", "b"', "never closed"),
        (b"one\ncaf\xe9\n", "line 2: the text is not UTF-8"),
        (b"PAR1\x15\x04\n\x00", "binary"),
        (b'{"turns": [{"says": "a"}]}', "line 1: expected each turn"),
        (b"\x1f\x8b\x08\x00\x00", "binary"),
        (b"\xef\xbb\xbf\r\n[]\r\n", "found none"),
    ],
)
def test_a_fault_is_named_before_loading(outrider, chat, content, words):
    message = bench(outrider, chat, "-", stdin=content, status=1).stderr
    assert words in message
    assert "Loaded" not in message
