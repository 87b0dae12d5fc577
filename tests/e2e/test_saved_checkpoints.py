"""Checkpoints as trainers and quantisers save them, each against an equivalent one."""

import json
import shutil

import numpy as np
import pytest
from commands import generate, greedy, run
from edited_models import close_to
from formats import read, stored

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
SPECULATOR = "llama.eagle3-speculators"
ALONE_AND_SHARDED = pytest.mark.parametrize("ranks", [1, 2])


def named(files, ending):
    return [name for name in files.tensors if name.endswith(ending)]


def tied(models, *names):
    """Llama with its embedding stored under these names, and no other table."""
    files = models.edit("llama").set("tie_word_embeddings", True).drop(HEAD)
    files.tensors |= dict.fromkeys(names, files.tensors.pop(EMBEDDING))
    return files


def test_a_stored_head_is_used_though_the_config_ties_it(models):
    files = models.edit("llama").set("tie_word_embeddings", True)
    assert models.scores(files) == models.scores("llama")


@pytest.mark.parametrize("flags", [[], ["--quantization", "int8"], ["-tp", 2]])
def test_a_tied_table_may_be_stored_under_either_name_or_both(models, flags):
    expected = models.scores(tied(models, EMBEDDING), *flags)
    assert models.scores(tied(models, HEAD), *flags) == expected
    assert models.scores(tied(models, EMBEDDING, HEAD), *flags) == expected


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("qwen3_5", "model.language_model.", "model." + "language_model." * 3),
        ("qwen3_5", "model.language_model.", "model.language_model.model.language_model."),
        ("qwen3_5", "", "base_model.model."),
        ("glm5_next", "", "model."),
        ("mistral4", "", "module."),
        ("llama", "", "_orig_mod."),
        ("llama", "", "module.policy."),
        ("llama", "model.", "model.model."),
        ("llama", "model.", "language_model.model."),
        ("qwen3", "self_attn.", "_checkpoint_wrapped_module.self_attn."),
    ],
)
def test_weights_under_a_trainers_prefix_run(models, name, old, new):
    files = models.edit(name)
    files.tensors = {key.replace(old, new, 1): value for key, value in files.tensors.items()}
    assert models.scores(files) == models.scores(name)


def test_a_drafter_under_a_trainers_prefix_runs(models):
    files = models.edit(SPECULATOR)
    files.tensors = {f"_orig_mod.{key}": value for key, value in files.tensors.items()}
    expected = models.drafts("llama", "--drafter", models.path(SPECULATOR))
    assert models.drafts("llama", "--drafter", files.save()) == expected


def test_a_prefixed_copy_of_a_tensor_is_not_lost(models):
    files = models.edit("llama")
    files.tensors[f"_orig_mod.{HEAD}"] = files.tensors[EMBEDDING]
    assert models.errors(files) == [f"_orig_mod.{HEAD}"]


def test_rotary_tables_and_scales_of_activations_and_the_cache_are_skipped(models):
    files = models.edit("quant-fp8-channel")
    strays = ["rotary_emb.cos_cached", "rotary_emb.sin_cached", "kv_scale", "k_zero_point"]
    strays += ["k_proj.output_scale", "k_fake_quantizer.qscale_act"]
    files.tensors |= {f"model.layers.0.self_attn.{name}": stored(0.5) for name in strays}
    assert models.scores(files) == models.scores("quant-fp8-channel")


def test_only_a_dense_sparsity_config_is_accepted(models):
    files, key = models.edit("quant-int4-ct"), "quantization_config.sparsity_config"
    files.set(key, {"format": "dense", "global_sparsity": 0.15, "targets": []})
    assert models.scores(files) == models.scores("quant-int4-ct")
    assert models.errors(files.set(f"{key}.format", "sparse-24-bitmask")) == [key]


def test_modelopts_block_scales_have_unit_axes(models):
    files = models.edit("quant-fp8-block")
    for name in named(files, "weight_scale_inv"):
        scales = read(files.tensors.pop(name))
        files.tensors[name.removesuffix("_inv")] = stored(scales[:, None, :, None])
    files.set("quantization_config", {"quant_method": "modelopt", "quant_algo": "FP8_PB_WO"})
    assert models.scores(files) == models.scores("quant-fp8-block")


@ALONE_AND_SHARDED
@pytest.mark.parametrize("name", ["quant-fp8-block", "glm5_next"])
def test_block_scales_may_be_stored_as_exponents(models, name, ranks):
    floats, exponents = models.edit(name), models.edit(name)
    for tensor in named(floats, "weight_scale_inv"):
        powers = np.ceil(np.log2(read(floats.tensors[tensor])))
        floats.tensors[tensor] = stored(2**powers)
        exponents.tensors[tensor] = stored(powers + 127, "F8_E8M0")
    assert models.scores(exponents, "-tp", ranks) == close_to(models.scores(floats, "-tp", ranks))


@ALONE_AND_SHARDED
def test_fp8_may_have_a_scale_for_each_group(models, ranks):
    grouped, widened = models.edit("quant-fp8-channel"), models.edit("quant-fp8-channel")
    for name in named(grouped, "weight_scale"):
        weight = name.removesuffix("_scale")
        codes, scales = read(grouped.tensors[weight]), read(widened.tensors.pop(name)) * [1, 0.5]
        grouped.tensors[name] = stored(scales)
        widened.tensors[weight] = stored(codes * scales.repeat(codes.shape[1] // 2, axis=1))
    assert models.scores(grouped, "-tp", ranks) == close_to(models.scores(widened))


@ALONE_AND_SHARDED
def test_int4_may_have_one_scale_for_a_matrix(models, ranks):
    single, by_group = models.edit("quant-int4-ct"), models.edit("quant-int4-ct")
    for name in named(single, "weight_scale"):
        scales = read(single.tensors[name])
        single.tensors[name] = stored([scales.mean()])
        by_group.tensors[name] = stored(np.full_like(scales, scales.mean()))
    assert models.scores(single, "-tp", ranks) == close_to(models.scores(by_group))


@pytest.mark.parametrize("bits", [2, 3, 5, 6, 7, 8])
def test_other_widths_of_integer_are_named(models, bits):
    files = models.edit("quant-int4-ct")
    name = named(files, "weight_packed")[0]
    rows, words = files.tensors[name][1]
    words = -(-words * bits // 4)
    files.tensors[name] = ["I32", [rows, words], bytes(4 * rows * words)]
    assert f"{bits}-bit integer weights" in models.findings(files)[name]


def test_an_adapter_is_refused_alone_and_beside_its_base(models):
    folder = models.edit("llama").save()
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    shutil.copy(folder / "model.safetensors", folder / "adapter_model.safetensors")
    assert "LoRA" in models.findings(folder)["adapter_model.safetensors"]
    for name in ("config.json", "model.safetensors"):
        (folder / name).unlink()
    assert "LoRA" in models.findings(folder)["config.json"]


def speculator(models, target="llama"):
    key = "speculators_config.verifier.name_or_path"
    return models.edit(SPECULATOR).set(key, str(models.path(target))).save()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-tp", 2],
        ["--drafter-taps", "1,2,3"],
        ["--speculative-config", '{"method": "eagle3", "num_speculative_tokens": 2}'],
    ],
)
def test_a_speculators_checkpoint_as_model_drafts_for_its_target(models, flags):
    drafter = speculator(models)
    assert models.drafts(drafter, *flags) == models.drafts("llama", "--drafter", drafter, *flags)


def test_every_command_takes_a_speculators_checkpoint(models, outrider):
    drafter, few = speculator(models), ["--num-prompts", 1, "--max-tokens", 4]
    assert models.findings(drafter) == {}
    report = run(outrider, "check", drafter, "--probe", "--max-tokens", 4).stdout
    assert f"Target      {models.path('llama')}\n" in report
    assert f"Drafter     {drafter}\n" in report
    assert "eagle3" in run(outrider, "bench", drafter, *few, "--parts", "speculative").stdout
    run(outrider, "compare", drafter, "--quantization", "int8", *few)
    run(outrider, "chat", drafter, "--max-tokens", 2, stdin="Hello\n")
    assert models.scores(drafter) == models.scores("llama")


def test_a_speculators_checkpoint_that_cannot_run_names_its_target(models):
    assert "nowhere" in models.findings(speculator(models, "nowhere"))["MODEL"]
    other = ["--drafter", models.path("llama.eagle")]
    assert "another drafter" in models.findings(speculator(models), *other)["MODEL"]


@pytest.mark.parametrize(
    "flags", [["--drafter-taps", "1,2"], ["--speculative-config", '{"method": "eagle3"}']]
)
def test_a_drafters_flags_need_a_drafter(models, outrider, flags):
    assert flags[0] in run(outrider, "check", models.path("llama"), *flags, status=2).stderr


def test_the_tokenizer_may_come_from_another_folder(models, outrider, tmp_path):
    bare, text = models.edit("llama").save(), tmp_path / "text"
    text.mkdir()
    assert models.errors(bare, "--tokenizer", text) == ["--tokenizer"]
    assert models.errors(bare, "--tokenizer", text / "absent") == ["--tokenizer"]
    for path in [*bare.glob("tokenizer*"), *bare.glob("chat_template*")]:
        path.rename(text / path.name)
    (text / "generation_config.json").write_text(json.dumps({"eos_token_id": "not the model's"}))
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4, "temperature": 0}
    requests = [greedy("Once upon"), chat]
    found = generate(outrider, bare, requests, "--tokenizer", text)
    expected = generate(outrider, models.path("llama"), requests)
    assert [each["text"] for each in found] == [each["text"] for each in expected]
