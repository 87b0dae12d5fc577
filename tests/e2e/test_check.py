"""`check`, exit statuses, and what every command says about damaged files."""

import json
import re
import shutil

import pytest
from commands import generate, greedy, run

COMMANDS = ["generate", "chat", "serve", "check", "bench"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.fixture
def model(checkpoints, tmp_path):
    """A copy of a checkpoint, to damage."""
    return shutil.copytree(checkpoints / "llama", tmp_path / "model", copy_function=shutil.copyfile)


def check(program, *arguments, status=0):
    report = json.loads(run(program, "check", *arguments, "--json", status=status).stdout)
    assert report["ok"] == (status == 0)
    return report


def findings(report, severity):
    return [finding for finding in report["findings"] if finding["severity"] == severity]


def test_version_and_help(outrider):
    version = r"outrider \d+\.\d+\.\d+\nCPU kernel sets: scalar.*\n(GPU.*: .+\n)+"
    assert re.fullmatch(version, run(outrider, "--version").stdout)
    overview = run(outrider, "--help").stdout
    for command in COMMANDS:
        assert command in overview
        assert "--drafter NAME" in run(outrider, command, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "--help"),
        (["run", "m"], "unknown command"),
        (["check"], "MODEL"),
        (["check", "m", "extra"], "extra"),
        (["generate", "m"], "prompt"),
        (["generate", "m", "Hi", "--temperature", "3"], "--temperature"),
        (["generate", "m", "Hi", "--input", "-"], "--input"),
        (["serve", "m", "--speculative-config", "{method: mtp}"], "--speculative-config"),
        (["serve", "m", "--speculative-model", "d"], "--drafter"),
        (["serve", "m", "--tool-call-parser", "nonsense"], "hermes"),
        (["bench", "m", "--parts", "everything"], "prefill"),
    ],
)
def test_a_faulty_command_line_is_status_2(outrider, arguments, named):
    done = run(outrider, *arguments, status=2)
    assert named in done.stderr
    assert done.stdout == ""


def test_a_sound_pair_is_described(outrider, checkpoints):
    pair = [checkpoints / "qwen3", "--drafter", checkpoints / "qwen3.dflash-zlab"]
    report = check(outrider, *pair)
    assert report["target"]["family"] == "qwen3"
    assert report["target"]["weight_bytes"] > report["drafter"]["weight_bytes"] > 0
    assert report["drafter"]["method"] == "dflash"
    assert report["drafter"]["taps"] == [2, 4, 6]
    assert report["drafter"]["num_speculative_tokens"] == 4
    text = run(outrider, "check", *pair).stdout
    assert "2, 4, 6" in text
    assert "Ready to run" in text
    assert check(outrider, checkpoints / "qwen3")["drafter"] is None
    lookup = check(outrider, checkpoints / "qwen3", "--drafter", "ngram")["drafter"]
    assert (lookup["method"], lookup["weight_bytes"]) == ("ngram", 0)


def test_flags_are_findings_too(outrider, model):
    report = check(outrider, model, "--enforce-eager", "--device", "cuda", status=1)
    assert "--enforce-eager" in [finding["subject"] for finding in findings(report, "note")]
    errors = [finding["subject"] for finding in findings(report, "error")]
    assert errors == ["--device"]


def test_a_kernel_set_that_the_processor_lacks_is_a_finding(outrider, model, monkeypatch):
    monkeypatch.setenv("OUTRIDER_ISA", "mmx")
    (finding,) = check(outrider, model, status=1)["findings"]
    assert finding["subject"] == "OUTRIDER_ISA"
    assert "scalar" in finding["fix"]


@pytest.mark.parametrize("node", [0, 1])
def test_the_flags_of_two_machines_are_checked_on_one(outrider, model, node):
    report = check(outrider, model, "-tp", 2, "--nnodes", 2, "--node-rank", node)
    assert report["per_rank"] == check(outrider, model, "-tp", 2)["per_rank"]


def test_a_warning_says_how_many_requests_memory_holds(outrider, model):
    flags = ["--max-model-len", 64, "--max-num-seqs", 100, "--kv-cache-memory"]
    report = check(outrider, model, *flags, "1M")
    (warning,) = [each for each in report["findings"] if each["subject"] == "--max-num-seqs"]
    count = (1 << 20) // (64 * report["target"]["cache_bytes_per_token"])
    assert warning["severity"] == "warning"
    assert f"at most {count} requests" in warning["message"]
    ample = check(outrider, model, *flags, "1G")
    assert "--max-num-seqs" not in [each["subject"] for each in ample["findings"]]


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("config.json", lambda data: data[:100]),
        ("model.safetensors", lambda data: data[: len(data) // 2]),
        ("model.safetensors", lambda _: LFS_POINTER),
        ("model.safetensors", lambda _: b""),
        ("tokenizer.json", lambda data: data[:1000]),
        ("tokenizer_config.json", lambda _: b"<!DOCTYPE html><html>Not found</html>"),
        ("chat_template.jinja", lambda _: b"{% for message in messages %}"),
        ("generation_config.json", lambda _: b'{"temperature": "warm"}'),
    ],
)
def test_every_command_names_a_damaged_file_before_loading(outrider, model, file, damage):
    path = model / file
    path.write_bytes(damage(path.read_bytes() if path.exists() else b""))
    (finding,) = findings(check(outrider, model, status=1), "error")
    assert finding["file"].endswith(file)
    for command in COMMANDS:
        extra = {"generate": ["Hello"], "serve": ["--port", 0]}.get(command, [])
        done = run(outrider, command, model, *extra, status=1)
        assert file in done.stdout + done.stderr
        assert "Loaded" not in done.stderr


def test_independent_faults_are_all_reported(outrider, model):
    files = ["generation_config.json", "model.safetensors", "tokenizer.json"]
    for file in files:
        (model / file).write_text("{")
    errors = findings(check(outrider, model, status=1), "error")
    assert sorted(finding["file"].rsplit("/", 1)[1] for finding in errors) == files
    assert "3 errors" in run(outrider, "check", model, status=1).stdout


def test_token_ids_need_no_tokenizer(outrider, model):
    (model / "tokenizer.json").unlink()
    (warning,) = findings(check(outrider, model), "warning")
    assert "tokenizer" in warning["message"]
    by_ids, by_text = generate(outrider, model, [greedy([1, 2]), greedy("Hello")], status=1)
    assert len(by_ids["token_ids"]) == 8
    assert "tokenizer" in by_text["error"]["message"]


def test_text_from_a_config_cannot_drive_the_terminal(outrider, model):
    name = "\x1b[2Jwiped"
    overrides = json.dumps({"model_type": name, "architectures": [name]})
    text = run(outrider, "check", model, "--hf-overrides", overrides, status=1).stdout
    assert "wiped" in text
    assert "\x1b" not in text
