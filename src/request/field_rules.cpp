// The fields of OpenAI's, Anthropic's, vLLM's and llama.cpp's APIs and of generation_config.json
// that a route may leave unread. A name is a path without indices; "*.key" is any nested `key`.

#include "request/field_rules.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <ranges>
#include <string_view>
#include <unordered_map>

#include "base/json.h"

namespace outrider {
namespace {

// No value of these changes what the model is given or what it writes.
// NOLINTBEGIN(bugprone-suspicious-missing-comma): each entry is a run of names
constexpr std::string_view kInert[] = {
    // Who asks, and how a hosted service would bill, route or keep the request.
    "model request_id user metadata client_metadata safety_identifier session_id store "
    "service_tier speed inference_geo betas workspace_id user_profile_id billing_policy "
    "access_programs storage_routing background_options server_timeout_minutes diagnostics "
    "fallbacks fallback_credit_token",
    // Caching, speculation and scheduling, none of which changes a bit of the output.
    "prompt_cache_key prompt_cache_retention prompt_cache_options *.prompt_cache_breakpoint "
    "cache_control *.cache_control cache_prompt n_cache_reuse id_slot use_cache "
    "cache_implementation cache_config compile_config disable_compile low_memory prediction "
    "speculative.n_max speculative.n_min speculative.p_min speculative.type "
    "speculative.ngram_size_n speculative.ngram_size_m speculative.ngram_min_hits "
    "num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold "
    "assistant_lookbehind target_lookbehind assistant_early_exit is_assistant prefill_chunk_size "
    "max_cache_len return_legacy_cache continuous_batching_config "
    "prompt_lookup_num_tokens max_matching_ngram_size backend_sampling t_max_prompt_ms",
    // How a stream is cut and padded, and another server's debugging aids.
    "stream_options stream_options.include_obfuscation stream_interval sse_ping_interval "
    "*.eager_input_streaming timings_per_token return_progress verbose chat_format",
    // Settings of something that is off, or is refused when it is on: beams, other samplers,
    // shifting the context, lazy grammars, hosted tools and media.
    "length_penalty early_stopping diversity_penalty mirostat_tau mirostat_eta dynatemp_exponent "
    "xtc_threshold dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers "
    "adaptive_decay n_keep n_discard grammar_triggers preserved_tokens grammar_type "
    "max_tool_calls image media_io_kwargs mm_processor_kwargs mm_payload "
    "routed_experts_prompt_start",
    // Text is decoded as the tokenizer has it, JSON has one layout, and a schema always binds.
    "spaces_between_special_tokens guided_decoding_backend "
    "structured_outputs.disable_any_whitespace structured_outputs.disable_fallback "
    "response_format.json_schema.name response_format.json_schema.strict text.format.name "
    "text.format.strict tools.output_schema *.tools.output_schema",
    // Reasoning comes back whole and in plain text.
    "reasoning.summary reasoning.generate_summary thinking.block_binding *.encrypted_content",
    // What earlier replies carried besides their text, and clients send back.
    "*.id *.index *.status *.phase *.annotations *.citations *.logprobs *.caller *.created_by "
    "*.parsed *.parsed_arguments *.parsed_output *.provider_specific_fields *.toolset_name "
    "*.execution",
    // The bookkeeping of a generation config.
    "transformers_version _from_model_config _commit_hash bos_token_id pad_token_id "
    "decoder_start_token_id output_attentions output_hidden_states output_scores "
    "output_logits return_dict_in_generate renormalize_logits remove_invalid_values",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

// These are refused, unless their value asks for nothing.
struct Rule {
  std::string_view names;
  std::string_view neutral;  // JSON values, between commas
  std::string_view advice;
  Outcome changes = Outcome::kReply;
};

constexpr std::string_view kNoSampler =
    "this way of sampling is not supported; use temperature, top_p, top_k, min_p and the penalties";
constexpr std::string_view kNoBeams = "searching among replies is not supported; sample with `n`";
constexpr std::string_view kLeaveOut = "not supported; leave it out";
constexpr std::string_view kTextOnly = "this server reads and writes text only";
constexpr std::string_view kSendHistory =
    "not supported; send the whole history, or on /v1/responses use previous_response_id";

constexpr Rule kRules[] = {
    {"typical_p typical tfs_z tfs guidance_scale encoder_repetition_penalty", "1", kNoSampler},
    {"mirostat mirostat_mode dynatemp_range xtc_probability dry_multiplier top_a epsilon_cutoff "
     "eta_cutoff penalty_alpha no_repeat_ngram_size encoder_no_repeat_ngram_size",
     "0", kNoSampler},
    {"top_n_sigma", "-1, 0", kNoSampler},
    {"adaptive_target", "-1, -0.01", kNoSampler},
    {"min_keep", "0, 1", kNoSampler},
    {"top_h dola_layers exponential_decay_length_penalty", "", kNoSampler},
    {"samplers", "[]", "the order is fixed: penalties, temperature, min_p, top_k, top_p"},
    {"repetition_detection", R"({}, {"max_pattern_size": 0})", kLeaveOut},
    {"use_beam_search", "false", kNoBeams},
    {"num_beams num_beam_groups", "1", kNoBeams},
    {"n_cmpl num_return_sequences", "1", "use `n` in the request"},
    {"min_length min_new_tokens", "0", "use min_tokens"},
    {"max_length", "", "use max_tokens, which does not count the prompt"},
    {"stop_strings", "[]", "use `stop`"},
    {"suppress_tokens bad_words_ids sequence_bias", "[], {}", "use logit_bias or bad_words"},
    {"begin_suppress_tokens forced_bos_token_id forced_eos_token_id forced_decoder_ids "
     "force_words_ids constraints logits_processors vllm_xargs kv_transfer_params "
     "ec_transfer_params response_fields watermarking_config moderation",
     "[], {}", kLeaveOut},
    {"watermarking token_healing grammar_lazy post_sampling_probs return_weight_versions "
     "return_token_offsets return_prompt_text return_mm_kwargs enable_response_messages "
     "structured_outputs.disable_additional_properties with_pieces tools.async *.tools.async",
     "false", kLeaveOut},
    {"n_indent t_max_predict_ms max_time", "-1, 0", "not supported; use max_tokens or `stop`"},
    {"guided_whitespace_pattern structured_outputs.whitespace_pattern", R"("")",
     "not supported; JSON is always written on one line"},
    {"n_probs logprob_token_ids", "0, []", "not supported; use logprobs"},
    {"return_tokens", "false", "use return_token_ids"},
    {"logprobs top_logprobs prompt_logprobs echo return_token_ids return_token_origins "
     "return_tokens_as_token_ids",
     "false, 0", "this route's reply has no place for it"},
    {"reasoning_format", R"("auto", "deepseek")", "start the server with --reasoning-parser"},
    {"parse_tool_calls", "true", "start the server with --tool-call-parser none"},
    {"reasoning.mode", R"("standard")", "not supported; use reasoning.effort"},
    {"reasoning.experimental output_config.task_budget reasoning_budget_message", R"({}, "")",
     "not supported; use thinking_token_budget"},
    {"background", "false", "not supported; use `stream` for long answers"},
    {"lora", "[]", "adapters are not supported; merge one into the model"},
    {"modalities", R"(["text"], [])", kTextOnly},
    {"audio *.audio image_data multimodal_data", "[]", kTextOnly, Outcome::kPrompt},
    {"prompt_embeds", "", "embeddings are not supported; send text or token ids", Outcome::kPrompt},
    {"suffix input_prefix input_suffix input_extra", R"("", [])",
     "not supported; write the model's fill-in markers into the prompt", Outcome::kPrompt},
    {"chat_template", "", "a request cannot bring its own template; start with --chat-template",
     Outcome::kPrompt},
    {"generation_prompt personality", R"("")", kLeaveOut, Outcome::kPrompt},
    {"add_special", "", "use add_special_tokens", Outcome::kPrompt},
    {"parse_special", "true", kLeaveOut, Outcome::kPrompt},
    {"web_search_options mcp_servers container", "[]",
     "hosted tools cannot run here; offer a function that the client runs", Outcome::kPrompt},
    {"*.allowed_callers", R"(["direct"])", "only the model itself can call a tool here"},
    {"conversation previous_response_id previous_input_messages thread resumption", "[]",
     kSendHistory, Outcome::kPrompt},
    {"context_management compaction", "[], {}", "not supported; shorten the history in the client",
     Outcome::kPrompt},
    {"truncation", R"("disabled")", "use truncate_prompt_tokens", Outcome::kPrompt},
    {"system instructions", R"("", [])", "not a field of this route; put the text into the prompt",
     Outcome::kPrompt},
    {"tools functions documents thinking output_config", R"([], {}, "none")",
     "this route cannot take it in this form", Outcome::kPrompt},
    {"tool_choice function_call", R"("auto", "none")", "this route cannot take it"},
};

// Null stands for an inert field.
using RuleIndex = std::unordered_map<std::string_view, const Rule*>;

RuleIndex index_rules() {
  RuleIndex index;
  const auto add = [&](std::string_view names, const Rule* rule) {
    for (const auto name : std::views::split(names, ' ')) {
      const bool is_new = index.emplace(std::string_view(name.begin(), name.end()), rule).second;
      OUTRIDER_ASSERT(is_new);
    }
  };
  for (const std::string_view names : kInert) add(names, nullptr);
  for (const Rule& rule : kRules) add(rule.names, &rule);
  return index;
}

std::optional<const Rule*> find_rule(const std::string& name) {
  static const RuleIndex index = index_rules();
  auto found = index.find(name);
  for (auto dot = name.find('.'); found == index.end() && dot != std::string::npos;
       dot = name.find('.', dot + 1)) {
    found = index.find("*" + name.substr(dot));
  }
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

bool is_neutral(const Json& value, const Rule& rule) {
  const Json neutral = Json::parse(fmt::format("[{}]", rule.neutral));
  return std::find(neutral.begin(), neutral.end(), value) != neutral.end();
}

// So that maxTokens and max-tokens read as max_tokens does.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (c != '_' && c != '-') letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

// By one letter added, lost or changed, or by two that changed places.
bool differ_by_one_slip(std::string_view a, std::string_view b) {
  const std::size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.size() < b.size()) std::swap(a, b);
  if (a.size() != b.size()) return a.substr(1) == b;
  return a.size() <= 1 || a.substr(1) == b.substr(1) ||
         (a[0] == b[1] && a[1] == b[0] && a.substr(2) == b.substr(2));
}

class Audit {
 public:
  Audit(const FieldLedger& ledger, Outcome outcome) : outcome_(outcome) {
    for (const std::string& path : ledger.asked()) known_.emplace_back(path, letters_of(path));
    for (const std::string& name : ledger.passed_over()) report(name);
  }

  void judge(const Field& field, const std::string& name) {
    if (const auto found = find_rule(name)) {
      const Rule* rule = *found;
      if (rule != nullptr && rule->changes <= outcome_ && !is_neutral(*field.json(), *rule)) {
        field.refuse(rule->advice);
      }
      return;
    }
    if (field.path() == name) refuse_misspelling(field);
    report(name);
  }

  std::vector<std::string> take_ignored() { return std::move(ignored_); }

 private:
  void refuse_misspelling(const Field& field) const {
    constexpr std::size_t kLeastLetters = 5;  // shorter words are alike by chance
    const std::string letters = letters_of(field.path());
    const bool may_slip = letters.size() - (letters.rfind('.') + 1) >= kLeastLetters;
    for (const auto& [path, known] : known_) {
      if (path != field.path() &&
          (may_slip ? differ_by_one_slip(letters, known) : letters == known)) {
        field.refuse(fmt::format("no such field; did you mean {}?", path));
      }
    }
  }

  void report(const std::string& name) {
    constexpr std::size_t kMaxReported = 32;
    if (ignored_.size() < kMaxReported && std::ranges::count(ignored_, name) == 0) {
      ignored_.push_back(name);
    }
  }

  Outcome outcome_;
  std::vector<std::pair<std::string_view, std::string>> known_;  // paths, and their letters
  std::vector<std::string> ignored_;
};

}  // namespace

std::vector<std::string> audit_fields(const FieldLedger& ledger, Outcome outcome) {
  Audit audit(ledger, outcome);
  ledger.for_each_unread(
      [&](const Field& field, const std::string& name) { audit.judge(field, name); });
  return audit.take_ignored();
}

}  // namespace outrider
