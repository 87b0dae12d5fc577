"""`check` on the published configs, and on full-size stand-ins with the published headers."""

import json
import os
import subprocess
import sys

import pytest
from commands import run

MUSE = "meta-models--Muse-Glimmer-30B"
GLM = "zai-org--GLM-5.3-Flash"
STEP = "stepfun-ai--Step-3.7-Flash"
MISTRAL = "mistralai--Mistral-Small-4-119B-2603"
STEP_LISTS = [
    "layer_types",
    "rope_theta",
    "partial_rotary_factors",
    "swiglu_limits",
    "swiglu_limits_shared",
]


@pytest.fixture(scope="module")
def published(reference_data):
    return reference_data / "published"


def write_stand_in(published, source, folder):
    subprocess.run([sys.executable, published / "stand_in.py", source, folder], check=True)
    return folder


@pytest.fixture(scope="module")
def stand_in(published, tmp_path_factory):
    """Sparse files, written once, which a test must not change."""
    root = tmp_path_factory.mktemp("stand-ins")
    return lambda name: (
        root / name
        if (root / name).exists()
        else write_stand_in(published, published / name, root / name)
    )


def check(program, *arguments, status=0):
    return json.loads(run(program, "check", *arguments, "--json", status=status).stdout)


def errors_in(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def test_muse_with_its_assistant_under_the_published_flags(outrider, stand_in):
    drafter = {"method": "dflash", "model": str(stand_in(f"{MUSE}-assistant"))}
    flags = ["--speculative-config", json.dumps(drafter | {"num_speculative_tokens": 15})]
    flags += ["--max-num-seqs", 1024, "--max-num-batched-tokens", 8192]
    report = check(outrider, stand_in(MUSE), *flags)
    assert report["target"]["family"] == "muse_glimmer"
    assert report["drafter"]["taps"] == [2, 14, 26, 38, 50]
    assert report["drafter"]["num_speculative_tokens"] == 15


def test_glm_with_dflash2_and_with_mtp(outrider, stand_in):
    drafter = stand_in("incoai--GLM-5.3-Flash-DFlash2")
    report = check(outrider, stand_in(GLM), "--drafter", drafter)
    assert report["drafter"]["taps"] == [6, 15, 25, 34, 43]
    assert check(outrider, stand_in(GLM), "--drafter", "mtp")["drafter"]["method"] == "mtp"


def test_step_with_mtp(outrider, stand_in):
    report = check(outrider, stand_in(STEP), "--drafter", "mtp", "--load-format", "safetensors")
    assert report["drafter"]["num_speculative_tokens"] == 3
    assert report["drafter"]["borrowed"] == ["embedding"]


def edited_step(published, folder, *, short_lists, without_mtp):
    config = json.loads((published / STEP / "config.json").read_text())
    listing = (published / STEP / "tensors.txt").read_text()
    if short_lists:
        config["text_config"] |= {key: config["text_config"][key][:45] for key in STEP_LISTS}
    if without_mtp:
        lines = [line for line in listing.splitlines() if not line.endswith("  45-47")]
        listing = "\n".join(lines).replace(",45-47", "").replace("0-47", "0-44")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tensors.txt").write_text(listing)
    return write_stand_in(published, folder, folder / "model")


@pytest.mark.parametrize(
    ("short_lists", "without_mtp"), [(True, False), (False, True), (True, True)]
)
def test_step_without_what_only_mtp_needs(outrider, published, tmp_path, short_lists, without_mtp):
    model = edited_step(published, tmp_path, short_lists=short_lists, without_mtp=without_mtp)
    errors = errors_in(check(outrider, model, "--drafter", "mtp", status=1))
    keys = STEP_LISTS * short_lists + ["num_nextn_predict_layers"] * without_mtp
    assert [error["subject"] for error in errors] == [f"text_config.{key}" for key in keys]
    if without_mtp:
        assert all(f"model.layers.{layer}" in errors[-1]["message"] for layer in (45, 46, 47))
    assert check(outrider, model, "--drafter", "none")["ok"]
    assert check(outrider, model)["ok"]


@pytest.mark.parametrize("name", [MUSE, STEP, GLM])
def test_a_missing_and_a_truncated_shard_are_the_only_errors(outrider, published, tmp_path, name):
    model = write_stand_in(published, published / name, tmp_path)
    truncated, *_, missing = sorted(model.glob("*.safetensors"))
    os.truncate(truncated, truncated.stat().st_size // 2)
    missing.unlink()
    errors = errors_in(check(outrider, model, status=1))
    assert sorted(os.path.basename(e["file"]) for e in errors) == [truncated.name, missing.name]


@pytest.mark.parametrize(
    ("name", "drafter"),
    [(GLM, f"{MUSE}-assistant"), (MUSE, "incoai--GLM-5.3-Flash-DFlash2")],
)
def test_a_drafter_for_another_model(outrider, stand_in, name, drafter):
    (error,) = errors_in(check(outrider, stand_in(name), "--drafter", stand_in(drafter), status=1))
    assert "another model" in error["message"]


@pytest.mark.parametrize("name", [MISTRAL, f"{MISTRAL}-NVFP4"])
def test_mistrals_configs_take_their_own_eagle_only(outrider, published, name):
    flags = ["--load-format", "dummy", "--drafter"]
    report = check(outrider, published / name, *flags, published / f"{MISTRAL}-eagle")
    assert (report["target"]["family"], report["drafter"]["method"]) == ("mistral4", "eagle")
    other = published / "mistralai--Mistral-Large-3-675B-Instruct-2512-Eagle"
    (error,) = errors_in(check(outrider, published / name, *flags, other, status=1))
    assert "another model" in error["message"]


@pytest.mark.parametrize(
    ("size", "billions"), [("0.8B", 0.75), ("4B", 4.2), ("9B", 9), ("27B", 27), ("35B-A3B", 34.7)]
)
def test_qwen3_5s_configs_use_their_mtp_unasked(outrider, published, size, billions):
    report = check(outrider, published / f"Qwen--Qwen3.5-{size}", "--load-format", "dummy")
    assert report["drafter"]["method"] == "mtp"
    assert report["target"]["weight_bytes"] == pytest.approx(2e9 * billions, rel=0.02)


@pytest.mark.parametrize("name", [MUSE, STEP, GLM, MISTRAL])
def test_published_models_divide_by_two_four_and_eight(outrider, published, stand_in, name):
    model = [published / name, "--load-format", "dummy"] if name == MISTRAL else [stand_in(name)]
    for ranks in (2, 4, 8):
        report = check(outrider, *model, "-tp", ranks)
        share = report["per_rank"]["target_weight_bytes"] / report["target"]["weight_bytes"]
        assert 1 / ranks <= share < 1 / ranks + 0.01
    errors = errors_in(check(outrider, *model, "-tp", 3, status=1))
    assert any(error["subject"].endswith("_heads") for error in errors)
    assert all("--tensor-parallel-size 1, 2, 4, 8" in error["fix"] for error in errors)
