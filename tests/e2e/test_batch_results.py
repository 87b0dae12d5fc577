"""The results of `generate --input` can be matched to their requests."""

import pytest
from commands import as_lines, generate, greedy, run
from editable import Editable
from openai.types import Completion
from openai.types.chat import ChatCompletion

CHAT = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 2}


@pytest.fixture
def llama(checkpoints):
    return checkpoints / "llama"


def batch_line(name, body, url="/v1/chat/completions"):
    return {"custom_id": name, "method": "POST", "url": url, "body": body}


def test_a_batch_file_gives_openais_batch_output(outrider, llama):
    lines = [
        batch_line("chat", CHAT | {"stream": True}),
        batch_line("text", greedy(["Hello"] * 2), "/v1/completions"),
        batch_line("cold", CHAT | {"temperature": -1}),
        batch_line("vector", {"input": "Hello"}, "/v1/embeddings"),
    ]
    chat, text, cold, vector = results = generate(outrider, llama, lines, status=1)
    assert [result["custom_id"] for result in results] == ["chat", "text", "cold", "vector"]
    assert [result["response"]["status_code"] for result in results] == [200, 200, 400, 400]
    assert len({result["id"] for result in results}) == 4

    assert chat["error"] is None
    body = ChatCompletion.model_validate(chat["response"]["body"])
    assert body.choices[0].message.content == chat["text"]
    assert body.usage.completion_tokens == len(chat["token_ids"])
    assert [choice["text"] for choice in text["response"]["body"]["choices"]] == [text["text"]] * 2
    Completion.model_validate(text["response"]["body"])
    assert "temperature" in cold["response"]["body"]["error"]["message"]
    assert cold["error"]["line"] == 3
    assert "url" in vector["error"]["message"]


def test_other_rows_keep_their_ids(outrider, llama):
    rows = [
        greedy([7], id=2**70),
        {"question_id": 81, "turns": ["Hello"], "max_tokens": 1},
        {"task_id": "a/1", "answer": "no question"},
    ]
    first, second, third = generate(outrider, llama, rows, status=1)
    assert (first["id"], second["question_id"], third["task_id"]) == (2**70, 81, "a/1")
    assert [result["line"] for result in (first, second, third)] == [1, 2, 3]
    assert not first.keys() & {"error", "response"}

    done = run(outrider, "generate", llama, "--input", "-", stdin=as_lines(rows[1:2]))
    assert done.stdout.startswith('{"question_id":81}\n')


def test_scores_that_are_no_numbers_fail_as_the_models_fault(outrider, llama, tmp_path):
    model = Editable(llama, tmp_path / "model")
    head = model.tensors["lm_head.weight"]
    head[2] = b"\xc0\x7f" + head[2][2:]  # NaN in BF16
    folder = model.save()
    (result,) = generate(outrider, folder, [batch_line("a", CHAT)], status=1)
    assert result["response"]["status_code"] == 500
    assert "NaN" in result["error"]["message"]
    for command in (["generate", folder, "Hi"], ["check", folder, "--drafter", llama, "--probe"]):
        done = run(outrider, *command, status=1)
        assert "NaN" in done.stdout + done.stderr
