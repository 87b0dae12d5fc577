#include "checkpoint/config_keys.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/json.h"

namespace outrider {
namespace {

// The value with which a key changes nothing.
enum class Harmless : std::uint8_t { kAny, kElsewhere, kOff, kOne, kText, kNever };

struct Rule {
  Harmless value;
  std::string_view keys;      // shell patterns, with spaces between them
  std::string_view families;  // likewise; empty: all
  std::string_view text;      // for kText
};

constexpr Rule inert(std::string_view keys, std::string_view families = "") {
  return {Harmless::kAny, keys, families};
}

constexpr Rule elsewhere(std::string_view keys) { return {Harmless::kElsewhere, keys}; }

// The first rule that matches decides. Off is false, 0 or empty; one is true or 1.
constexpr std::array kRules{
    // Read to choose the family, to end a reply, and when MTP layers are planned.
    elsewhere("architectures model_type eos_token_id mtp_* num_nextn_predict_layers"),
    // Who saved the model, and how their library ran it.
    inert("_* model_name name_or_path *_version unsloth_* "
          "transformers.js_config is_llama_config dtype *_dtype use_bfloat16 use_cache "
          "use_flash_att* *_implementation base_model_*_plan *_parallel ep_size pretraining_tp "
          "chunk_size_feed_forward output_attentions output_hidden_states output_scores "
          "output_past output_router_logits return_dict* torchscript tf_legacy_loss is_decoder "
          "tokenizer_class tokenizer_padding_side tokenizer_model_max_length processor_class "
          "id2label label2id num_labels problem_type finetuning_task task_specific_params prefix "
          "need_fp32_gate language_model_only max_seq*_len* n_positions model_max_length "
          "seq_length keys_to_ignore_at_inference ignore_keys_at_rope_validation"),
    // Training.
    inert("*dropout* *_pdrop initializer_* *loss* seq_aux router_jitter_noise "
          "gradient_checkpointing finetuned"),
    // Tokens and sampling, which are the text files' to say.
    inert("?os_token pad_token unk_token sep_token cls_token mask_token *_start_token *_end_token "
          "*_patch_token *_token_id *_token_ids *_token_index *_token_len do_sample temperature "
          "top_k top_p typical_p min_length max_length *_penalty num_beams num_beam_groups "
          "num_return_sequences early_stopping *no_repeat_ngram_size bad_words_ids "
          "*suppress_tokens remove_invalid_values"),
    // Images and sound. Text has the same position on each of M-RoPE's axes.
    inert("vision_* image_* video_* audio_* mm_* *projector_* spatial_merge_size out_hidden_size "
          "use_im_start_end mrope_section mrope_interleaved use_mrope"),
    // What the tensors would show, if the config were wrong about it.
    elsewhere(
        "quantization quantization_config compression_config intermediate_size hidden_dim "
        "shared_expert_intermediate_size mlp_only_layers decoder_sparse_step moe_every_n_layer "
        "moe_layer_offset use_moe kda_layers full_attn_layers qk_head_dim true_head_dim"),
    inert("*_bias bias use_qk_norm qk_norm qk_*_head_dim", "drafter"),
    inert("qkv_bias", "qwen2"),
    inert("head_dim num_key_value_heads n_kv_heads", "mistral4 glm5_next drafter"),
    // Settings of a part that the model does not have, or has not turned on.
    inert("max_window_layers original_max_position_embeddings confidence_head_with_markov "
          "beta_fast beta_slow low_freq_factor high_freq_factor"),
    inert("chunk_size local_size", "qwen2 qwen3 qwen3_moe"),
    inert("num_experts_per_tok norm_topk_prob routed_scaling_factor scoring_func topk_* n_group",
          "llama qwen2 qwen3 drafter"),
    inert("indexer_rope_interleave", "glm5_next"),
    // Step's heads always have their norms, and transformers saves each type's scaling apart.
    inert("use_qk_norm yarn_only_types", "step3p7"),
    // A drafter's training, its target, and what it takes from that target.
    inert("speculators_config target_model_name_or_path num_target_layers num_anchors "
          "down_sample_ratio* embed_requires_grad draft_num_hidden_layers max_anchors "
          "max_position_embeddings tie_word_embeddings tied_embeddings",
          "drafter"),

    Rule{Harmless::kOne, "use_qk_norm qk_norm", "qwen3*"},
    Rule{Harmless::kOne, "norm_topk_prob", "qwen3_5* step3p7"},
    Rule{Harmless::kOne, "mla_use_nope", "glm5_next"},
    Rule{Harmless::kText, "topk_method", "glm5_next", "noaux_tc"},
    Rule{Harmless::kText, "scoring_func", "qwen3* mistral4", "softmax"},
    Rule{Harmless::kText, "hidden_act hidden_activation activation_function", "", "silu"},
    Rule{Harmless::kText, "rope_type", "", "default"},
    Rule{Harmless::kText, "position_embedding_type", "", "rope"},
    Rule{Harmless::kOne,
         "is_causal causal use_rope *is_neox_style *_multiplier *_scale *_scaling_factor factor "
         "*rotary_factor rotary_pct rope_ratio extrapolation_factor apply_yarn_scaling scale_emb "
         "logits_scaling n_group topk_group num_expert_groups_per_tok"},
    Rule{Harmless::kOff,
         "*softcap* *alibi* *bidirectional* *window* *_bias bias *sink* *qk_norm* rope* *_rope* "
         "clip_qkv swiglu_limit attention_chunk_size parallel_attn use_parallel_residual "
         "add_cross_attention cross_attention_hidden_size is_encoder_decoder tie_encoder_decoder "
         "pruned_heads per_layer_config dual_chunk_attention_config attn_temperature_tuning "
         "llama_4_scaling*"},
    Rule{Harmless::kNever,
         "layer_types query_pre_attn_scalar scale_depth dim_model_base rotary_* "
         "norm_type scoring_func topk_method norm_topk_prob"},
};

constexpr std::string_view kNullable =
    // transformers works these out from other keys.
    "head_dim num_key_value_heads num_sliding_attention_heads query_pre_attn_scalar "
    "partial_rotary_factor attention_factor attn_factor beta_fast beta_slow mscale mscale_all_dim "
    "tie_word_embeddings _name_or_path architectures "
    // Null is "none".
    "n_group swiglu_limits* layer_rope_theta *_lower_bound num_nextn_predict_layers "
    "mtp_num_hidden_layers index_topk_freq "
    // Drafters' optional settings.
    "speculators_model_type draft_vocab_size speculative_tokens num_depths ttt_length "
    "num_target_layers mask_token_id is_causal causal sample_from_anchor markov_* "
    "enable_confidence_head confidence_head_with_markov attention_value_scale logit_scale";

bool matches_any(std::string_view patterns, const std::string& name) {
  while (!patterns.empty()) {
    const std::string pattern(patterns.substr(0, patterns.find(' ')));
    if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    patterns.remove_prefix(std::min(pattern.size() + 1, patterns.size()));
  }
  return false;
}

bool is_harmless(const Rule& rule, const Json& value) {
  switch (rule.value) {
    case Harmless::kAny:
    case Harmless::kElsewhere:
      return true;
    case Harmless::kOff:
      return value == false || value == 0 || (value.is_structured() && value.empty());
    case Harmless::kOne:
      return value == true || value == 1;
    case Harmless::kText:
      return value.is_string() && value.get_ref<const std::string&>() == rule.text;
    case Harmless::kNever:
      break;
  }
  return false;
}

}  // namespace

KeyEffect effect_of_unread_key(std::string_view family, const std::string& key, const Json& value) {
  for (const Rule& rule : kRules) {
    if (!rule.families.empty() && !matches_any(rule.families, std::string(family))) continue;
    if (!matches_any(rule.keys, key)) continue;
    if (rule.value == Harmless::kAny) return KeyEffect::kInert;
    return is_harmless(rule, value) ? KeyEffect::kNone : KeyEffect::kChanges;
  }
  return KeyEffect::kUnknown;
}

bool may_be_null(std::string_view key) { return matches_any(kNullable, std::string(key)); }

}  // namespace outrider
