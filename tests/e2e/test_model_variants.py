"""Checkpoints that users run and no conformance case covers, each against an equivalent one."""

import itertools

import numpy as np
import pytest
from commands import generate, greedy, run
from editable import Editable
from formats import read, rewrite, stored

REQUESTS = [greedy(list(range(first, first + 37)), 24, logprobs=0) for first in (20, 300)]
CHAIN = ["--draft-policy", "chain", "--trace"]
TOLERANCE = 2e-3  # of the conformance cases: only the order of sums differs
DIALECTS = ["modelopt", "compressed-tensors"]


@pytest.fixture
def edit(checkpoints, tmp_path):
    numbers = itertools.count()
    return lambda name: Editable(checkpoints / name, tmp_path / str(next(numbers)) / name)


@pytest.fixture
def answer(outrider):
    def replies(model, drafter="none", flags=CHAIN, dtype="float32"):
        model, drafter = (x.save() if isinstance(x, Editable) else x for x in (model, drafter))
        flags = [] if drafter == "none" else flags
        return generate(outrider, model, REQUESTS, "--drafter", drafter, "--dtype", dtype, *flags)

    return replies


def outputs(replies):
    return [(reply["token_ids"], reply["token_logprobs"]) for reply in replies]


def drafts(replies, key="draft_ids"):
    return [each[key] for reply in replies for each in reply["speculation"].get("trace", [])]


def assert_alike(found, expected):
    for (tokens, logprobs), (wanted, near) in zip(outputs(found), outputs(expected), strict=True):
        assert tokens == wanted
        assert logprobs == pytest.approx(near, abs=TOLERANCE)
    assert drafts(found) == drafts(expected)
    logprobs, near = (sum(drafts(each, "draft_logprobs"), []) for each in (found, expected))
    assert logprobs == pytest.approx(near, abs=TOLERANCE)


def flattened_drafter(edit, shares):
    """GLM's DFlash2, reading each tap's streams in these shares."""
    drafter = edit("glm5_next.dflash2")
    fc = read(drafter.tensors["fc.weight"])
    by_tap = fc.reshape(len(fc), -1, 1, drafter.config["hidden_size"])
    drafter.tensors["fc.weight"] = stored((by_tap * np.c_[shares]).reshape(len(fc), -1))
    return drafter


def test_a_wide_fc_gets_the_streams_side_by_side(answer, edit, checkpoints):
    target = checkpoints / "glm5_next"
    contracted = answer(target, checkpoints / "glm5_next.dflash2")
    assert drafts(contracted)
    assert_alike(answer(target, flattened_drafter(edit, [0.25] * 4)), contracted)
    first, last = (answer(target, flattened_drafter(edit, np.eye(4)[i])) for i in (0, 3))
    assert drafts(first) != drafts(last)
    assert outputs(first) == outputs(last) == outputs(contracted)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_glm_in_nvfp4_with_dflash2_and_with_mtp(answer, edit, checkpoints, dialect):
    def glm(form):
        files = edit("glm5_next")
        for name in list(files.tensors):
            if name.endswith(".weight_scale_inv") or name.endswith("kv_b_proj.weight"):
                rewrite(files, name.rpartition(".")[0], form)
        del files.config["quantization_config"]
        return files.save()

    packed, widened = glm(dialect), glm("float32")
    plain = outputs(answer(packed, dtype="auto"))
    for drafter in (checkpoints / "glm5_next.dflash2", "mtp"):
        assert_alike(answer(packed, drafter), answer(widened, drafter))
        assert outputs(answer(packed, drafter, dtype="auto")) == plain


@pytest.mark.parametrize("name", ["step3p7", "step3p7-nvfp4"])
def test_step_with_pruned_experts(answer, edit, checkpoints, name):
    kept = 5
    pruned, silenced = edit(name).set("text_config.moe_num_experts", kept), edit(name)
    for tensor in silenced.tensors:
        if ".moe." in tensor:
            pruned.resize(tensor, kept)
        if tensor.endswith("router_bias"):
            bias = read(silenced.tensors[tensor])
            bias[kept:] = -100
            silenced.tensors[tensor] = stored(bias)
    found = answer(pruned, "mtp")
    assert_alike(found, answer(silenced, "mtp"))
    assert outputs(found) != outputs(answer(checkpoints / name))


@pytest.mark.parametrize(
    ("name", "drafter"), [("muse_glimmer", "muse_glimmer.assistant"), ("qwen3_5_moe", None)]
)
def test_a_drafter_borrows_a_quantised_head_and_embedding(answer, edit, checkpoints, name, drafter):
    def target(form):
        files = edit(name)
        for table in ("lm_head", "model.language_model.embed_tokens"):
            rewrite(files, table, form)
        return files.save()

    drafter = checkpoints / drafter if drafter else "mtp"
    packed = target("modelopt")
    found = answer(packed, drafter)
    assert_alike(found, answer(target("float32"), drafter))
    assert drafts(found)
    automatic = answer(packed, drafter, flags=[], dtype="auto")
    assert outputs(automatic) == outputs(answer(packed, dtype="auto"))


@pytest.mark.parametrize("prefix", ["model.", "model.language_model."])
@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_5_moe", "glm5_next", "step3p7"])
def test_a_text_only_export(answer, edit, checkpoints, name, prefix):
    files = edit(name).drop("model.visual")
    kept = {key: files.config.get(key) for key in ("tie_word_embeddings", "quantization_config")}
    files.config = files.config["text_config"] | kept
    files.tensors = {
        name.replace("model.language_model.", prefix): tensor
        for name, tensor in files.tensors.items()
    }
    assert_alike(answer(files, "mtp"), answer(checkpoints / name, "mtp"))


@pytest.mark.parametrize(
    ("key", "value"), [("mlp_only_layers", [0, 2]), ("decoder_sparse_step", 2)]
)
def test_dense_layers_among_qwens_experts(answer, edit, key, value):
    """A layer whose experts are all alike is a dense one."""
    dense, alike = edit("qwen3_moe").set(key, value), edit("qwen3_moe")
    dense.set("intermediate_size", dense.config["moe_intermediate_size"])
    for mlp in ("model.layers.0.mlp", "model.layers.2.mlp"):
        dense.drop(mlp)
        for part in ("gate_proj.weight", "up_proj.weight", "down_proj.weight"):
            first = dense.tensors[f"{mlp}.{part}"] = alike.tensors[f"{mlp}.experts.0.{part}"]
            for expert in range(alike.config["num_experts"]):
                alike.tensors[f"{mlp}.experts.{expert}.{part}"] = first
    assert_alike(answer(dense), answer(alike))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_gated_shared_expert_as_wide_as_the_others(outrider, edit, ranks):
    """It runs as one of them, as in the published Qwen3.5. Padded with zeros, it runs apart."""
    narrow, padded = edit("qwen3_5_moe"), edit("qwen3_5_moe")
    inner = narrow.config["text_config"]["moe_intermediate_size"]
    narrow.set("text_config.shared_expert_intermediate_size", inner)
    for name in (name for name in padded.tensors if ".shared_expert." in name):
        if name.endswith("down_proj.weight"):
            down = read(padded.tensors[name])
            down[:, inner:] = 0
            padded.tensors[name] = stored(down)
            narrow.tensors[name] = stored(down[:, :inner])
        else:
            narrow.resize(name, inner)
    flags = ["--drafter", "none", "--dtype", "float32", "-tp", ranks]
    assert_alike(*(generate(outrider, x.save(), REQUESTS, *flags) for x in (narrow, padded)))


def test_yarn_added_beside_rope_parameters_stretches_the_context(outrider, edit):
    files = edit("qwen3").set("rope_parameters", {"rope_type": "default"})
    files.set("rope_scaling", {"type": "yarn", "factor": 4})
    longest = 4 * files.config["max_position_embeddings"]
    run(outrider, "check", files.save(), "--max-model-len", longest)


def test_qwens_experts_need_no_dense_width(answer, edit, checkpoints):
    found = answer(edit("qwen3_moe").set("intermediate_size", None))
    assert outputs(found) == outputs(answer(checkpoints / "qwen3_moe"))


def test_steps_rotary_scaling_may_be_called_rope_parameters(answer, edit, checkpoints):
    files = edit("step3p7")
    text = files.config["text_config"]
    text["rope_parameters"] = text.pop("rope_scaling")
    assert_alike(answer(files, "mtp"), answer(checkpoints / "step3p7", "mtp"))


def resaved_step(edit):
    """With the keys that transformers 5.27 writes. It drops the MTP layers."""
    files = edit("step3p7").drop(*(f"model.layers.{i}." for i in (5, 6, 7)))
    text = files.config["text_config"]
    thetas, shares = text.pop("rope_theta"), text.pop("partial_rotary_factors")
    full, sliding = (
        {"rope_type": "default", "rope_theta": thetas[i], "partial_rotary_factor": shares[i]}
        for i in (0, 1)
    )
    sparse = text.pop("moe_layers_enum").split(",")
    text |= {
        "rope_parameters": {
            "full_attention": full | text.pop("rope_scaling"),
            "sliding_attention": sliding,
        },
        "mlp_layer_types": ["sparse" if str(i) in sparse else "dense" for i in range(5)],
        "num_key_value_heads": text.pop("num_attention_groups"),
        "num_sliding_attention_heads": text.pop("attention_other_setting")["num_attention_heads"],
        "n_routed_experts": text.pop("moe_num_experts"),
        "num_experts_per_tok": text.pop("moe_top_k"),
        "query_pre_attn_scalar": text["head_dim"],
        "per_layer_config": {str(i): {"num_attention_heads": 6} for i in (1, 2, 3)},
    }
    text |= {key: text[key][:5] for key in ("layer_types", "swiglu_limits", "swiglu_limits_shared")}
    return files


def test_step_as_transformers_saves_it(answer, edit, checkpoints):
    assert outputs(answer(resaved_step(edit))) == outputs(answer(checkpoints / "step3p7"))


@pytest.mark.parametrize("key", ["num_attention_heads", "rms_norm_eps"])
def test_no_other_setting_of_one_of_steps_layers_is_dropped(models, key):
    key = f"text_config.per_layer_config.2.{key}"
    assert models.errors(resaved_step(models.edit).set(key, 2)) == [key]


def test_steps_own_attention_scale_is_that_of_larger_queries(answer, edit):
    scaled, doubled = resaved_step(edit), resaved_step(edit)
    scaled.config["text_config"]["query_pre_attn_scalar"] /= 4
    for name, tensor in doubled.tensors.items():
        if name.endswith("q_norm.weight"):
            doubled.tensors[name] = stored(2 * (1 + read(tensor)) - 1)
    assert_alike(answer(scaled), answer(doubled))


def test_glms_later_drafts_select_their_own_keys_unless_told_to_share(answer, edit, checkpoints):
    shared = answer(checkpoints / "glm5_next", "mtp")
    own = answer(edit("glm5_next").set("text_config.index_share_for_mtp_iteration", None), "mtp")
    assert outputs(own) == outputs(shared)
    found, other = (drafts(each, "draft_logprobs")[0] for each in (own, shared))
    assert found[0] == other[0]
    assert found[1] != other[1]


def test_float16_weights_give_what_the_same_values_do_in_float32(answer, edit):
    half, wide = edit("qwen3"), edit("qwen3")
    for name, tensor in half.tensors.items():
        values = read(tensor).astype("<f2")
        half.tensors[name] = ["F16", tensor[1], values.tobytes()]
        wide.tensors[name] = stored(values)
    assert_alike(answer(half), answer(wide))


@pytest.mark.parametrize("ignored", [["model.layers.4", "model.layers.5"], ["re:model.layers.*"]])
def test_the_ignore_list_has_no_say_over_mtp_layers(answer, edit, checkpoints, ignored):
    listed = answer(edit("step3p7-nvfp4").set("quantization_config.ignore", ignored), "mtp")
    assert drafts(listed)
    assert_alike(listed, answer(checkpoints / "step3p7-nvfp4", "mtp"))
