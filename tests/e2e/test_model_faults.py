"""What is said of a target that is faulty or unsupported, and of its MTP layers."""

import json

import pytest
from commands import generate, greedy, run
from editable import Editable

WITH_MTP = [
    ("qwen3_5", "mtp.", "mtp_num_hidden_layers"),
    ("glm5_next", "model.language_model.layers.8.", "num_nextn_predict_layers"),
    ("step3p7-nvfp4", "model.layers.7.", "num_nextn_predict_layers"),
]


@pytest.fixture
def edit(checkpoints, tmp_path):
    return lambda name: Editable(checkpoints / name, tmp_path / name)


def check(program, model, *flags, status=0):
    return json.loads(run(program, "check", model, *flags, "--json", status=status).stdout)


def subjects(report, severity="error"):
    return [each["subject"] for each in report["findings"] if each["severity"] == severity]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("qwen3_5", "attn_output_gate", False),
        ("qwen3_5", "output_gate_type", "tanh"),
        ("qwen3_5", "layer_types", ["linear_attention"] * 3),
        ("qwen3_5_moe", "num_experts_per_tok", 9),
        ("muse_glimmer", "layer_rope_theta", [5000, 5000, 7, 0] * 2),
        ("muse_glimmer", "layer_types", ["chunked_attention"] * 8),
        ("mistral4", "n_group", 2),
        ("mistral4", "sliding_window", 16),
        ("mistral4", "rope_interleave", False),
        ("mistral4", "norm_topk_prob", False),
        ("step3p7", "sink", True),
        ("step3p7", "use_head_wise_attn_gate", False),
        ("step3p7", "use_rope_layers", [True, False] * 4),
        ("step3p7", "moe_router_activation", "softmax"),
        ("step3p7", "moe_layers_enum", "2,3,four"),
        ("glm5_next", "qk_rope_head_dim", 8),
        ("glm5_next", "indexer_types", ["full", "shared"] * 4),
        ("glm5_next", "index_topk", 3),
        ("glm5_next", "mhc", False),
        ("step3p7", "mlp_layer_types", ["dense", "dense", "sparse", "sparse", "hashed"]),
    ],
)
def test_an_unsupported_setting_is_one_error_that_names_it(outrider, edit, name, key, value):
    model = edit(name).set(f"text_config.{key}", value).save()
    assert subjects(check(outrider, model, status=1)) == [f"text_config.{key}"]


@pytest.mark.parametrize(
    ("keys", "subject"),
    [
        ({"indexer_types": None, "index_topk_freq": 2}, "index_topk_freq"),
        ({"indexer_types": None, "index_topk_pattern": "FSFSFSFS"}, "index_topk_pattern"),
        ({"linear_attn_config.gate_lower_bound": None}, None),
        (
            {"linear_attn_config.gate_lower_bound": None, "linear_attn_config.safe_gate": False},
            "linear_attn_config.gate_lower_bound",
        ),
    ],
)
def test_glms_variants_that_no_tensor_shows(outrider, edit, keys, subject):
    files = edit("glm5_next")
    for key, value in keys.items():
        files.set(f"text_config.{key}", value)
    report = check(outrider, files.save(), status=1 if subject else 0)
    assert subjects(report) == ([f"text_config.{subject}"] if subject else [])


def test_a_missing_count_of_experts_is_not_blamed_on_the_experts(outrider, edit):
    deep = edit("qwen3_moe").set("num_hidden_layers", 94).set("num_experts", None)
    errors = subjects(check(outrider, deep.save(), status=1))
    assert [each for each in errors if "experts" in each] == ["num_experts"]


def test_an_eagle_head_as_wide_as_all_the_streams_is_refused(outrider, edit, checkpoints):
    eagle = edit("llama.eagle").set("hidden_size", 4 * 64).set("bias", False).save()
    flags = ["--drafter", eagle, "--load-format", "dummy"]
    assert subjects(check(outrider, checkpoints / "glm5_next", *flags, status=1)) == ["hidden_size"]


def test_muses_early_export_is_refused(outrider, edit):
    files = edit("muse_glimmer")
    files.tensors = {
        name.replace("language_model.", "").replace(
            "post_feedforward_layernorm", "post_attn_norm"
        ): t
        for name, t in files.tensors.items()
    }
    report = check(outrider, files.save(), status=1)
    assert subjects(report) == ["model.layers.0.post_attn_norm.weight"]


@pytest.mark.parametrize(("name", "prefix", "key"), WITH_MTP)
def test_absent_mtp_layers_are_an_error_only_if_asked_for(outrider, edit, name, prefix, key):
    model = edit(name).drop(prefix).save()
    asked = check(outrider, model, "--drafter", "mtp", status=1)
    assert subjects(asked) == [f"text_config.{key}"]
    assert prefix in json.dumps(asked["findings"])
    unasked = check(outrider, model)
    assert f"text_config.{key}" in subjects(unasked, "note")
    assert (unasked["drafter"] or {}).get("method") != "mtp"


@pytest.mark.parametrize(("name", "prefix"), [case[:2] for case in WITH_MTP])
def test_faulty_mtp_layers_never_stop_the_target(outrider, edit, checkpoints, name, prefix):
    files = edit(name)
    tensor = next(each for each in files.tensors if each.startswith(prefix) and "o_proj" in each)
    model = files.resize(tensor, 5).save()
    assert subjects(check(outrider, model, "--drafter", "mtp", status=1)) == [tensor]
    found, expected = (generate(outrider, m, [greedy([5])]) for m in (model, checkpoints / name))
    assert found[0]["token_ids"] == expected[0]["token_ids"]


def test_steps_mtp_makes_no_more_drafts_than_it_has_layers(outrider, checkpoints):
    config = json.dumps({"method": "mtp", "num_speculative_tokens": 4})
    flags = ["--speculative-config", config, "--draft-policy", "chain"]
    report = check(outrider, checkpoints / "step3p7", *flags, status=1)
    assert subjects(report) == ["num_speculative_tokens"]


def test_mistrals_eagle_is_refused_alone_and_on_another_family(outrider, checkpoints):
    eagle = checkpoints / "mistral4.eagle"
    assert subjects(check(outrider, eagle, status=1)) == ["MODEL"]
    report = check(outrider, checkpoints / "llama", "--drafter", eagle, status=1)
    assert "another model" in json.dumps(report["findings"])


@pytest.mark.parametrize("form", ["bf16", "fp8", "nvfp4", "int4"])
@pytest.mark.parametrize(
    ("name", "drafter"),
    [
        ("qwen3_5_moe", "mtp"),
        ("muse_glimmer", "muse_glimmer.assistant"),
        ("mistral4-nvfp4", "mistral4.eagle"),
        ("step3p7", "mtp"),
        ("glm5_next", "mtp"),
    ],
)
def test_dummy_weights_with_fewer_layers(outrider, checkpoints, name, drafter, form):
    model = checkpoints / name
    flags = ["--load-format", "dummy", "--dummy-format", form]
    flags += ["--hf-overrides", '{"num_hidden_layers": 4}']
    assert check(outrider, model, *flags)["target"]["layers"] == 4
    chain = ["--draft-policy", "chain", "--drafter"]
    chain += [drafter] if drafter == "mtp" else [checkpoints / drafter]
    chain += ["--drafter-taps", "1,2,3"] if name == "muse_glimmer" else []
    request = greedy(list(range(40)), 12, logprobs=0)
    (plain,) = generate(outrider, model, [request], *flags, "--drafter", "none")
    (drafted,) = generate(outrider, model, [request], *flags, *chain)
    assert drafted["speculation"]["drafted"] > 0
    assert drafted["token_logprobs"] == plain["token_logprobs"]
    assert all(-20 < logprob < 0 for logprob in plain["token_logprobs"])
