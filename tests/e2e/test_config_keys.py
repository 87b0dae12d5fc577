"""Every key of a config, and of --hf-overrides, is honoured, known to be inert, or reported."""

import math
import random

import pytest
from edited_models import close_to, overrides
from formats import stored

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
TEXT_MODELS = ["qwen3_5", "muse_glimmer", "mistral4", "step3p7", "glm5_next"]
OWN_CODE = {"AutoModelForCausalLM": "modeling_own.OwnModel"}


def text_key(name, key):
    return f"text_config.{key}" if name in TEXT_MODELS else key


def test_no_tiny_checkpoint_has_a_key_to_report(models, checkpoints):
    for folder in checkpoints.iterdir():
        target, _, drafter = folder.name.partition(".")
        found = models.findings(target, *(["--drafter", folder] if drafter else []))
        assert not [each for each in found.values() if "key" in each or "error" in each], folder


@pytest.mark.parametrize("name", ["llama", "qwen3_moe", *TEXT_MODELS])
def test_keys_that_ask_for_another_computation_are_refused(models, name):
    keys = {"is_causal": False, "attention_multiplier": 0.1, "attn_logit_softcapping": 50}
    files = models.edit(name).set("auto_map", OWN_CODE)
    for key, value in keys.items():
        files.set(text_key(name, key), value)
    assert set(models.errors(files)) == {"auto_map", *(text_key(name, key) for key in keys)}


def test_keys_that_change_nothing_pass_and_unknown_ones_warn(models):
    files = models.edit("llama")
    files.config |= {"is_causal": True, "logit_scale": 1.0, "rope_interleaved": False}
    files.config |= {"unsloth_version": "1", "pruned_heads": {}, "sliding_window": None}
    files.config |= {"ignore_keys_at_rope_validation": ["mrope_section"]}
    files.config |= {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}
    assert models.findings(files) == {}
    assert models.findings(files.set("rms_nrom", 1))["rms_nrom"].startswith("warning")


def test_a_refused_key_can_be_overridden_away(models):
    files = models.edit("llama").set("auto_map", OWN_CODE).set("sliding_window", 8)
    assert sorted(models.errors(files)) == ["auto_map", "sliding_window"]
    assert models.scores(files, *overrides(auto_map=None, sliding_window=None)) == models.scores(
        "llama"
    )


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("qwen2", "rope_scaling.short_factor"),
        ("qwen3_5", "text_config.rope_parameters.factor"),
        ("qwen3_5", "rope_theta"),
        ("glm5_next", "text_config.linear_attn_config.output_scale"),
    ],
)
def test_unread_keys_are_found_in_every_object(models, name, key):
    assert models.errors(models.edit(name).set(key, 4)) == [key]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("llama.eagle", "attention_multiplier"),
        ("llama.eagle3-speculators", "transformer_layer_config.attention_multiplier"),
        ("qwen3.dflash2", "dflash_config.swa_window_size"),
    ],
)
def test_a_drafters_unread_keys_are_found(models, name, key):
    drafter = models.edit(name).set(key, 4).save()
    assert models.errors(name.split(".")[0], "--drafter", drafter) == [key]


@pytest.mark.parametrize("name", ["llama", "qwen3_5"])
def test_a_misspelt_override_is_an_error(models, name):
    misspelt = overrides(max_position_embedings=512)
    assert models.errors(name, *misspelt) == [text_key(name, "max_position_embedings")]
    assert models.errors(name, *overrides(max_position_embeddings=512)) == []
    (nested,) = models.errors(name, *overrides(rope_scaling=YARN | {"beta_fats": 16}))
    assert nested.endswith(".beta_fats")


def test_an_override_that_does_nothing_is_never_silent(models):
    found = models.findings("qwen3_moe", *overrides(temperature=0, max_seq_len=9, eos_token_id=2))
    assert sorted(found) == ["max_seq_len", "temperature"]
    assert all(each.startswith("warning") for each in found.values())
    misspelt = overrides(num_experts_per_token=1)
    assert models.errors("qwen3_moe", *misspelt) == ["num_experts_per_token"]


def test_the_class_that_generates_decides_about_custom_code(models):
    namesake = {"AutoModel": "modeling_llama.LlamaModel"}
    assert models.errors(models.edit("llama").set("auto_map", namesake | OWN_CODE)) == ["auto_map"]
    classes = {"AutoModel": "own.Encoder", "AutoModelForCausalLM": "own.LlamaForCausalLM"}
    found = models.findings(models.edit("llama").set("auto_map", classes))
    assert found["auto_map"].startswith("warning")


@pytest.mark.parametrize("keys", [{"max_window_layers": 8}, {"num_hidden_layers": 4}])
def test_an_override_hides_only_the_tensors_of_layers_that_it_cuts(models, keys):
    files, stray = models.edit("qwen3"), "model.layers.2.mlp.down_proj.lora_A.weight"
    files.tensors[stray] = stored([[1] * 4] * 2)
    assert list(models.findings(files, *overrides(**keys), severities=["error"])) == [stray]


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_a_rotary_override_reaches_the_text_model(models, key):
    scaled = models.edit("qwen3_5")
    scaled.config["text_config"]["rope_parameters"] |= YARN
    expected = models.scores(scaled)
    assert expected != models.scores("qwen3_5")
    assert models.scores("qwen3_5", *overrides(**{key: YARN})) == expected
    assert models.scores("qwen3_5", *overrides(text_config={key: YARN})) == expected


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
@pytest.mark.parametrize("name", ["llama", "qwen2"])
def test_a_rotary_override_replaces_an_older_scaling(models, name, key):
    scaling = YARN | {"factor": 8.0}
    expected = models.scores(models.edit(name).set("rope_scaling", scaling))
    assert models.scores(name, *overrides(**{key: scaling})) == expected != models.scores(name)
    unscaled = models.scores(models.edit(name).set("rope_scaling", None))
    assert models.scores(name, *overrides(**{key: None})) == unscaled


def test_the_rotary_base_is_found_and_set_wherever_it_is_kept(models):
    def resaved():
        files = models.edit("qwen3")
        base = files.config.pop("rope_theta")
        return files.set("rope_parameters", {"rope_type": "default", "rope_theta": base})

    expected = models.scores(models.edit("qwen3").set("rope_scaling", YARN))
    assert models.scores(resaved(), *overrides(rope_scaling=YARN)) == expected
    assert models.scores(resaved().set("rope_scaling", YARN)) == expected
    rebased = models.scores(models.edit("qwen3").set("rope_theta", 77))
    assert models.scores(resaved(), *overrides(rope_theta=77)) == rebased


@pytest.mark.parametrize("value", [None, math.nan, math.inf])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("llama", "rope_theta"),
        ("llama", "rms_norm_eps"),
        ("llama", "hidden_act"),
        ("llama", "rope_scaling.original_max_position_embeddings"),
        ("qwen3_5", "text_config.rope_parameters.rope_theta"),
        ("muse_glimmer", "text_config.final_logit_softcapping"),
        ("glm5_next", "text_config.routed_scaling_factor"),
    ],
)
def test_what_is_no_value_selects_no_default(models, name, key, value):
    assert models.errors(models.edit(name).set(key, value)) == [key]


def test_null_rope_parameters_select_no_base(models):
    files = models.edit("qwen3_5").set("text_config.rope_parameters", None)
    assert models.errors(files) == ["text_config.rope_theta"]


def test_null_means_what_it_does_in_transformers(models):
    derived = models.edit("llama").set("head_dim", None).set("attention_bias", None)
    assert models.scores(derived) == models.scores("llama")
    falsy = models.edit("mistral4").set("text_config.norm_topk_prob", None)
    assert models.errors(falsy) == ["text_config.norm_topk_prob"]


def test_no_number_of_a_config_can_be_nan_unnoticed(models):
    """Each is an error, or the model does not depend on it."""
    generator = random.Random(9)
    for name in ("qwen2", "qwen3_moe", *TEXT_MODELS):
        config = models.edit(name).config
        numbers = [k for k, v in config.get("text_config", config).items() if type(v) is float]
        key = text_key(name, generator.choice(numbers))
        files = models.edit(name).set(key, math.nan)
        assert key in models.errors(files) or models.scores(files) == models.scores(name)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("rope_theta", 1),
        ("rope_theta", 1e-30),
        ("partial_rotary_factor", 1e-9),
        ("factor", 1e-40),
        ("factor", 1e30),
        ("attention_factor", 1e30),
        ("original_max_position_embeddings", 1e-9),
        ("mscale", -7),
        ("beta_fast", 0.5),
    ],
)
def test_absurd_rotary_values_are_refused(models, key, value):
    files = models.edit("qwen3").set("rope_scaling", YARN | {key: value})
    assert models.errors(files) == [f"rope_scaling.{key}"]


def test_keys_left_over_from_another_kind_of_scaling_change_nothing(models):
    retyped = models.edit("llama").set("rope_scaling.rope_type", "yarn")
    assert "low_freq_factor" in retyped.config["rope_scaling"]
    assert models.findings(retyped) == {}


def test_a_model_for_dual_chunks_runs_up_to_its_trained_length(models):
    chunks = {"chunk_size": 256, "local_size": 8, "original_max_position_embeddings": 256}
    files = models.edit("qwen3").set("dual_chunk_attention_config", chunks)
    assert models.findings(files) == {}
    assert models.scores(files) == models.scores("qwen3")
    assert models.errors(files, "--max-model-len", "257")


def test_yarns_attn_factor_multiplies_its_amplitude(models):
    def scaled(**keys):
        return models.edit("qwen3").set("rope_scaling", YARN | keys)

    corrected = scaled(attn_factor=1 / (1 + 0.1 * math.log(4)))
    assert models.scores(corrected) == close_to(models.scores(scaled(attention_factor=1)))
    assert models.scores(corrected) != close_to(models.scores(scaled()))
    assert "rope_scaling.attn_factor" in models.findings(corrected, severities=["note"])


@pytest.mark.parametrize(
    "name",
    [
        "qwen3.dflash2",
        "qwen3.dflash-speculators",
        "qwen3.dspark-deepspec",
        "qwen3.peagle",
        "llama.eagle3-flat",
        "llama.eagle",
        "qwen3",
    ],
)
def test_every_kind_of_drafter_keeps_a_window_that_no_list_names(models, name):
    def drafts(kind, **keys):
        files = models.edit(name)
        layers = files.config.get("transformer_layer_config", files.config)
        layers["layer_types"] = kind and [kind] * layers["num_hidden_layers"]
        layers |= {"sliding_window": 6, "use_sliding_window": True, **keys}
        return models.drafts(name.split(".")[0], "--drafter", files.save())

    assert drafts(None, max_window_layers=0) == drafts("sliding_attention")
    assert drafts(None, max_window_layers=99) == drafts("full_attention")
    assert drafts("sliding_attention") != drafts("full_attention")


@pytest.mark.parametrize("name", ["qwen3.dflash-speculators", "muse_glimmer.assistant"])
def test_every_dialect_of_block_drafter_honours_is_causal(models, name):
    target, causal = name.split(".")[0], models.edit(name).set("is_causal", True).save()
    expected = models.drafts(target, "--drafter", models.path(name), "--drafter-causal", "all")
    assert models.drafts(target, "--drafter", causal) == expected


def test_a_qwen_slides_from_max_window_layers_up(models):
    def windowed(**keys):
        files = models.edit("qwen3")
        files.config |= {"use_sliding_window": True, "sliding_window": 8, "layer_types": None}
        files.config |= keys
        return files

    kinds = ["full_attention"] * 3 + ["sliding_attention"] * 5
    expected = models.scores(windowed(layer_types=kinds))
    assert models.scores(windowed(max_window_layers=3)) == expected != models.scores("qwen3")
    wide = windowed(max_window_layers=0, sliding_window=256)
    assert models.scores(wide) == close_to(models.scores("qwen3"))
    assert models.errors(windowed(layer_types=kinds, use_sliding_window=False)) == ["layer_types"]
