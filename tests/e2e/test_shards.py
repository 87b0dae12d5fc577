"""What `check` says about dividing a model among ranks."""

import json

import pytest
from commands import run
from editable import Editable


def check(program, model, ranks, *flags, status=0):
    arguments = ["check", model, "--tensor-parallel-size", ranks, *flags, "--json"]
    return json.loads(run(program, *arguments, status=status).stdout)


def about_ranks(report, severity):
    return {
        finding["subject"]: finding
        for finding in report["findings"]
        if finding["severity"] == severity and "--tensor-parallel-size" in finding["fix"]
    }


def test_memory_per_rank_stands_beside_that_of_the_whole(outrider, checkpoints):
    model, flags = checkpoints / "llama", ["--drafter", checkpoints / "llama.eagle"]
    one, two = (check(outrider, model, ranks, *flags) for ranks in (1, 2))
    assert (two["target"], two["drafter"]) == (one["target"], one["drafter"])
    assert two["tensor_parallel_size"] == 2
    assert one["per_rank"]["target_weight_bytes"] == one["target"]["weight_bytes"]
    assert one["per_rank"]["drafter_weight_bytes"] == one["drafter"]["weight_bytes"]
    share = two["per_rank"]["target_weight_bytes"] / one["target"]["weight_bytes"]
    assert share == pytest.approx(0.5, abs=0.01)
    # It has two key heads, so four ranks hold each twice.
    caches = [check(outrider, model, n)["per_rank"]["cache_bytes_per_token"] for n in (1, 2, 4)]
    assert caches == [2 * caches[1], caches[1], caches[1]]
    assert "each of 2 ranks" in run(outrider, "check", model, "-tp", 2).stdout
    assert "rank" not in run(outrider, "check", model).stdout.replace(str(model), "")


@pytest.mark.parametrize(
    ("name", "ranks", "keys", "working"),
    [
        (
            "llama",
            3,
            ["num_attention_heads", "num_key_value_heads", "intermediate_size"],
            "1, 2 or 4",
        ),
        ("llama", 8, ["num_attention_heads"], "1, 2 or 4"),
        ("step3p7", 4, ["text_config.attention_other_setting.num_attention_heads"], "1 or 2"),
        ("mistral4-nvfp4", 3, ["n_heads", "moe.expert_hidden_dim"], "1, 2 or 4"),
    ],
)
def test_every_size_in_the_way_is_named(outrider, checkpoints, name, ranks, keys, working):
    report = check(outrider, checkpoints / name, ranks, status=1)
    errors = about_ranks(report, "error")
    assert sorted(errors) == sorted(keys)
    assert {error["fix"] for error in errors.values()} == {f"use --tensor-parallel-size {working}"}
    assert not about_ranks(report, "note").keys() & errors.keys()
    assert report["per_rank"] is None


def test_recurrent_heads_that_do_not_divide_are_held_whole(outrider, checkpoints):
    warnings = about_ranks(check(outrider, checkpoints / "glm5_next", 4), "warning")
    assert list(warnings) == ["text_config.linear_attn_config.num_heads"]


def test_a_drafter_runs_with_any_ranks_that_its_target_does(outrider, checkpoints, tmp_path):
    drafter = Editable(checkpoints / "llama.draft-model", tmp_path / "drafter")
    drafter.set("num_attention_heads", 9).set("num_key_value_heads", 3).set("head_dim", 8)
    flags = ["--load-format", "dummy", "--drafter", drafter.save()]
    notes = about_ranks(check(outrider, checkpoints / "llama", 2, *flags), "note")
    assert list(notes) == ["num_attention_heads", "num_key_value_heads"]
    assert "every rank holds" in notes["num_attention_heads"]["message"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("quant-nvfp4-ct", "nvfp4 blocks of 16, so the layer is replicated"),
        ("quant-fp8-block", "fp8 blocks of 128, so the layer is replicated"),
        ("quant-int4-ct", "int4 blocks of 128, so each scale is repeated for blocks of 64"),
    ],
)
def test_blocks_in_the_way_are_noted_once(outrider, checkpoints, name, words):
    notes = about_ranks(check(outrider, checkpoints / name, 2), "note")
    assert list(notes) == ["model.layers.0.mlp.down_proj"]
    assert words in notes["model.layers.0.mlp.down_proj"]["message"]
