"""Every published drafter's config is understood, or refused by the name of what is unsupported."""

import json
import subprocess
import sys

import pytest
from commands import run

QWEN3_8B = "Qwen--Qwen3-8B"
MUSE = "meta-models--Muse-Glimmer-30B"
GLM = "zai-org--GLM-5.3-Flash"
MUSE_TAPS = [2, 14, 26, 38, 50]

# The drafter, its target or a Llama's (width, layers, vocabulary) in its place, kind, taps, drafts.
PAIRS = [
    ("yuhuili--EAGLE-LLaMA3-Instruct-8B", "meta-llama--Llama-3.1-8B", "EAGLE", [32], 3),
    ("AQ-MedAI--Kimi-K25-eagle3", (7168, 61, 163840), "EAGLE-3", [2, 30, 58], 3),
    ("nm-testing--qwen3-8b-peagle-speculators", QWEN3_8B, "P-EAGLE", [2, 18, 33], 4),
    (
        "inference-optimization--Qwen3-8B-speculators.peagle-qwen3arch-ckpt4",
        QWEN3_8B,
        "P-EAGLE",
        [2, 18, 33],
        7,
    ),
    ("z-lab--Qwen3-4B-DFlash-b16", "Qwen--Qwen3-4B", "DFlash", [2, 10, 18, 26, 34], 15),
    ("meta-models--Muse-Glimmer-30B-assistant", MUSE, "DFlash", MUSE_TAPS, 15),
    ("incoai--Muse-Glimmer-30B-DFlash2", MUSE, "DFlash2", MUSE_TAPS, 15),
    ("incoai--GLM-5.3-Flash-DFlash2", GLM, "DFlash2", [6, 15, 25, 34, 43], 7),
    ("incoai--Qwen3.8-27B-DFlash2", "Qwen--Qwen3.5-27B", "DFlash2", [6, 20, 34, 48, 62], 7),
    ("deepseek-ai--dspark_qwen3_8b_block7", QWEN3_8B, "DSpark", [2, 10, 18, 26, 34], 7),
    ("RedHatAI--GLM-5.3-speculator.dspark", (6144, 78, 154880), "DSpark", [2, 20, 39, 58, 75], 8),
]


@pytest.fixture
def published(reference_data):
    return reference_data / "published"


def check(program, *arguments, status=0):
    return json.loads(run(program, "check", *arguments, "--json", status=status).stdout)


def errors_in(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def llama_of(shape, published, folder):
    config = json.loads((published / "meta-llama--Llama-3.1-8B/config.json").read_text())
    config |= zip(["hidden_size", "num_hidden_layers", "vocab_size"], shape, strict=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(("drafter", "target", "kind", "taps", "drafts"), PAIRS)
def test_config(outrider, published, tmp_path, drafter, target, kind, taps, drafts):
    model = published / target if isinstance(target, str) else llama_of(target, published, tmp_path)
    report = check(outrider, model, "--drafter", published / drafter, "--load-format", "dummy")
    keys = ["kind", "taps", "num_speculative_tokens"]
    assert [report["drafter"][key] for key in keys] == [kind, taps, drafts]
    if isinstance(target, str):
        assert not any("made for" in finding["message"] for finding in report["findings"])


def test_no_published_drafter_is_left_out(published):
    words = ("eagle", "dflash", "dspark", "assistant")
    folders = [path.parent.name for path in published.glob("*/config.json")]
    assert {name for name in folders if any(word in name.lower() for word in words)} == {
        drafter for drafter, *_ in PAIRS
    }


def test_real_headers_of_a_drafter_for_another_model_give_one_finding(
    outrider, published, tmp_path
):
    names = [GLM, "RedHatAI--GLM-5.3-speculator.dspark"]
    for name in names:
        command = [sys.executable, published / "stand_in.py", published / name, tmp_path / name]
        subprocess.run(command, check=True)
    report = check(outrider, tmp_path / names[0], "--drafter", tmp_path / names[1], status=1)
    (error,) = errors_in(report)
    assert "another model (zai-org/GLM-5.3)" in error["message"]


def test_a_drafter_of_the_same_width_for_another_model_gives_one_finding(outrider, published):
    drafter = published / "nm-testing--qwen3-8b-peagle-speculators"
    flags = ["--drafter", drafter, "--load-format", "dummy"]
    (error,) = errors_in(check(outrider, published / "meta-llama--Llama-3.1-8B", *flags, status=1))
    assert "another model (Qwen/Qwen3-8B)" in error["message"]
