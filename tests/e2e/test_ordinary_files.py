"""A model's text files as editors and shells on Windows save them."""

import json
import shutil
from pathlib import Path

import pytest
from commands import generate, run

REQUEST = {"messages": [{"role": "user", "content": "Café"}], "temperature": 0, "max_tokens": 3}
REQUESTS = [REQUEST | {"return_token_ids": True}]
TEMPLATE = Path(__file__).with_name("chat_template.jinja").read_text() + "Voilà\n\n"


@pytest.fixture
def copy(checkpoints, tmp_path):
    """Copies a checkpoint to an awkward path, and gives each of its text files an accent."""

    def make(name):
        folder = tmp_path / "Zoë's models (1) #%20" / name
        shutil.copytree(checkpoints / name, folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        (folder / "generation_config.json").write_text('{"top_k": 5}')
        for path in folder.glob("*.json"):
            value = json.loads(path.read_bytes()) | {"author": "Zoë"}
            path.write_bytes(json.dumps(value, indent=1).replace("\\u00eb", "ë").encode())
        (folder / "chat_template.jinja").write_bytes(TEMPLATE.encode())
        return folder

    return make


def save_as(path, encoding, mark=""):
    path.write_bytes((mark + path.read_bytes().decode().replace("\n", "\r\n")).encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("names", [("qwen3_5",), ("mistral4-nvfp4", "mistral4.eagle")])
def test_a_mark_and_crlf_change_nothing(outrider, copy, names, encoding):
    model, *drafter = folders = [copy(name) for name in names]
    flags = ["--drafter", *drafter] if drafter else []

    def answer():
        (reply,) = generate(outrider, model, REQUESTS, *flags)
        return reply["prompt_token_ids"], reply["token_ids"]

    expected = answer()
    for folder in folders:
        for path in (*folder.glob("*.json"), *folder.glob("*.jinja")):
            save_as(path, encoding, "\ufeff")
    assert answer() == expected


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "model.safetensors.index.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
    ],
)
def test_another_encoding_is_named(outrider, copy, name):
    model = copy("qwen3_5")
    save_as(model / name, "cp1252")
    report = json.loads(run(outrider, "check", model, "--json", status=1).stdout)
    (error,) = [found for found in report["findings"] if found["severity"] == "error"]
    assert error["file"] == str(model / name)
    assert error["message"].startswith("line ")
    assert "Latin-1" in error["message"] and "as UTF-8" in error["message"]
