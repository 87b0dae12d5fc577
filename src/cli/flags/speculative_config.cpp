#include "cli/flags/speculative_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/json.h"
#include "cli/flags/reading_flags.h"
#include "cli/flags/values.h"
#include "cli/registry.h"

namespace outrider {
namespace {

constexpr int kMaxDraftTokens = 1024;
constexpr int kMaxMatchTokens = 1024;
constexpr int kMaxNumber = 1 << 30;

struct KeyVerdict {
  std::string_view key;
  std::string_view remark;
};

constexpr std::string_view kFollowsTarget = "the drafter runs as the target does";
constexpr std::string_view kMeasured = "the engine sizes drafts by what they cost and earn";
constexpr std::string_view kExact = "drafts are always accepted exactly as plain decoding samples";

constexpr auto kIgnoredKeys = std::to_array<KeyVerdict>({
    {"draft_sample_method", "drafters always sample with the target's noise"},
    {"parallel_drafting", "the drafter's files say whether it drafts in parallel"},
    {"quantization", "the drafter's files say how it is stored"},
    {"code_revision", "code in a checkpoint is never run"},
    {"rejection_sample_method", kExact},
    {"enforce_eager", kFollowsTarget},
    {"kv_cache_dtype", kFollowsTarget},
    {"attention_backend", kFollowsTarget},
    {"moe_backend", kFollowsTarget},
    {"draft_tensor_parallel_size", kFollowsTarget},
    {"draft_decode_context_parallel_size", kFollowsTarget},
    {"draft_enable_eplb", kFollowsTarget},
    {"draft_load_config", kFollowsTarget},
    {"draft_lm_head_quantization", kFollowsTarget},
    {"use_local_argmax_reduction", kFollowsTarget},
    {"index_share_for_mtp_iteration", kFollowsTarget},
    {"num_speculative_tokens_per_batch_size", kMeasured},
    {"enable_adaptive_verification", kMeasured},
    {"dspark_draft_topk", kMeasured},
    {"suffix_decoding_max_spec_factor", kMeasured},
    {"suffix_decoding_min_token_prob", kMeasured},
});

constexpr std::string_view kChangesOutput = "remove it: speculation never changes the output here";

constexpr auto kRefusedKeys = std::to_array<KeyVerdict>({
    {"synthetic_acceptance_rates", kChangesOutput},
    {"synthetic_acceptance_length", kChangesOutput},
    {"xpress_topc", "remove it"},
    {"speculator_options", "remove it: the drafter's own config is read"},
    {"prefill_context_kv_only", "remove it"},
    {"tensor_parallel_size", "remove it: the drafter runs as the target does"},
});

// The object's keys, each read once; what is left unread at the end gets its verdict.
class Keys {
 public:
  Keys(const std::string& text, Findings& verdicts)
      : object_(text.empty() ? Json::object() : parse_json(text, "--speculative-config")),
        verdicts_(verdicts) {}

  void refuse(std::string_view key, std::string message, std::string_view fix) {
    verdicts_.error("", subject(key), std::move(message), std::string(fix));
  }

  std::string text(const char* key) {
    const Json* value = take(key);
    if (value == nullptr) return "";
    return value->is_string() ? value->get<std::string>() : dump_json(*value);
  }

  std::optional<int> count(const char* key, int least, int most) {
    if (!has(key)) return std::nullopt;
    const std::string written = text(key);
    const auto value = parse_quantity(written);
    if (value && *value >= least && *value <= most) return static_cast<int>(*value);
    refuse(key,
           fmt::format("expected a whole number from {} to {}, found {}", least, most, written),
           "");
    return std::nullopt;
  }

  std::optional<bool> peek_switch(const char* key) const {
    if (!has(key) || !object_.at(key).is_boolean()) return std::nullopt;
    return object_.at(key).get<bool>();
  }

  void judge_the_rest() {
    for (const auto& [key, value] : object_.items()) {
      if (!value.is_null() && !taken_.contains(key)) judge(key, value);
    }
  }

 private:
  static std::string subject(std::string_view key) {
    return fmt::format("--speculative-config.{}", key);
  }

  bool has(const char* key) const { return object_.contains(key) && !object_.at(key).is_null(); }

  const Json* take(const char* key) {
    taken_.insert(key);
    return has(key) ? &object_.at(key) : nullptr;
  }

  void judge(const std::string& key, const Json& value) {
    const auto* ignored = std::ranges::find(kIgnoredKeys, key, &KeyVerdict::key);
    const auto* refused = std::ranges::find(kRefusedKeys, key, &KeyVerdict::key);
    if (key == "rejection_sample_method" && value != "standard" && value != "block") {
      refuse(key, fmt::format("{} is not supported", dump_json(value)), kChangesOutput);
    } else if (ignored != kIgnoredKeys.end()) {
      verdicts_.note("", subject(key), fmt::format("ignored: {}", ignored->remark));
    } else if (refused != kRefusedKeys.end()) {
      refuse(key, "not supported", refused->remark);
    } else if (key.starts_with("fly_")) {
      refuse(key, "not supported", kChangesOutput);
    } else {
      refuse(key, "unknown key",
             "the usual keys are method, model and num_speculative_tokens; docs/commands.md "
             "lists the rest");
    }
  }

  Json object_;
  Findings& verdicts_;
  std::set<std::string> taken_;
};

std::string canonical_method(const std::string& method) {
  if (method.ends_with("_mtp")) return "mtp";
  return method == "[ngram]" || method == "ngram_gpu" ? "ngram" : method;
}

bool needs_no_files(std::string_view method) { return is_lookup(method) || method == "mtp"; }

struct Choice {
  std::string method;
  std::string model;
};

// What --drafter and the keys `method` and `model` name between them.
Choice read_choice(Keys& keys, const std::string& drafter) {
  Choice choice{canonical_method(keys.text("method")), keys.text("model")};
  if (!drafter.empty()) {
    if (!choice.model.empty() && choice.model != drafter) {
      keys.refuse("model", fmt::format("names {}, but --drafter names {}", choice.model, drafter),
                  "keep one of the two");
    }
    choice.model = drafter;
  }
  if (const std::string named = canonical_method(choice.model);
      needs_no_files(choice.model) || named == "ngram") {
    if (!choice.method.empty() && choice.method != named) {
      keys.refuse("method", fmt::format("is {}, but the drafter is {}", choice.method, named),
                  "keep one of the two");
    }
    return {named, ""};
  }
  if (is_lookup(choice.method) && !choice.model.empty()) {
    keys.refuse("model", fmt::format("the method {} takes no model", choice.method),
                "remove the model or the method");
  }
  return choice;
}

DrafterRequest read_drafter(Keys& keys, const Choice& choice, const CheckpointSource& target) {
  using Kind = DrafterRequest::Kind;
  const bool names_target = choice.model.empty() || choice.model == target.name;
  const std::string revision = keys.text("revision");
  DrafterRequest request{
      .kind = Kind::kFiles,
      .source = {.name = names_target ? target.name : choice.model,
                 .revision = revision.empty() && names_target ? target.revision : revision,
                 .subfolder = keys.text("subfolder"),
                 .config_only = target.config_only,
                 .download_folder = target.download_folder,
                 .token = target.token},
      .method = choice.method,
      .parallel_drafting = keys.peek_switch("parallel_drafting")};

  if (is_lookup(choice.method)) return {.kind = Kind::kNone, .method = choice.method};
  if (choice.method == "mtp") {
    return names_target && request.source.subfolder.empty() ? DrafterRequest{.kind = Kind::kMtp}
                                                            : request;
  }
  const bool has_files = !choice.model.empty() || !request.source.subfolder.empty();
  if (choice.method.empty()) return has_files ? request : DrafterRequest{};
  const std::vector<std::string_view> methods = drafter_methods();
  if (std::ranges::find(methods, choice.method) == methods.end()) {
    keys.refuse("method", fmt::format("{} is not supported", choice.method),
                fmt::format("use {}, mtp, ngram or suffix, or leave it out so that the drafter's "
                            "files decide",
                            fmt::join(methods, ", ")));
  } else if (!has_files) {
    return {.method = choice.method};  // MODEL itself may turn out to be the drafter
  }
  return request;
}

NgramOptions read_ngram(Keys& keys) {
  const auto least = keys.count("prompt_lookup_min", 1, kMaxMatchTokens);
  const auto most = keys.count("prompt_lookup_max", 1, kMaxMatchTokens);
  NgramOptions options;
  options.min_match = least.value_or(most.value_or(options.min_match));
  options.max_match = most.value_or(options.min_match);
  if (options.min_match > options.max_match) {
    keys.refuse("prompt_lookup_min",
                fmt::format("is {}, above prompt_lookup_max, which is {}", options.min_match,
                            options.max_match),
                "");
  }
  return options;
}

SuffixOptions read_suffix(Keys& keys) {
  SuffixOptions options;
  const auto read = [&](const char* key, int least, int most, int& value) {
    value = keys.count(key, least, most).value_or(value);
  };
  read("suffix_decoding_max_tree_depth", 1, kMaxMatchTokens, options.max_depth);
  read("suffix_decoding_max_cached_requests", 0, kMaxNumber, options.max_cached_requests);
  read("suffix_decoding_corpus_tokens", 0, kMaxNumber, options.corpus_tokens);
  return options;
}

}  // namespace

bool is_lookup(std::string_view method) { return method == "ngram" || method == "suffix"; }

void apply_speculation_flags(const SpeculationFlags& flags, DeploymentOptions& options,
                             Findings& verdicts) {
  SpeculationOptions& speculation = options.engine.speculation;
  speculation.policy = flags.policy;
  if (flags.drafter == "none") {
    if (!flags.config.empty()) {
      verdicts.error("", "--drafter", "none contradicts --speculative-config",
                     "keep one of the two");
    }
    options.drafter.kind = DrafterRequest::Kind::kNone;
  } else {
    Keys keys(flags.config, verdicts);
    const Choice choice = read_choice(keys, flags.drafter);
    options.drafter = read_drafter(keys, choice, options.model);
    speculation.draft_tokens = keys.count("num_speculative_tokens", 1, kMaxDraftTokens);
    speculation.drafter_context = keys.count("max_model_len", 1, kMaxNumber);

    const NgramOptions ngram = read_ngram(keys);
    const SuffixOptions suffix = read_suffix(keys);
    const bool suffix_is_free = flags.policy == DraftPolicy::kAuto && !flags.no_suffix_drafts;
    if (choice.method == "ngram") speculation.ngram = ngram;
    if (choice.method == "suffix" || suffix_is_free) speculation.suffix = suffix;
    if (choice.method == "suffix" && flags.no_suffix_drafts) {
      verdicts.error("", "--no-suffix-drafts", "contradicts the drafter, which is suffix",
                     "keep one of the two, or use --drafter none for plain decoding");
    }
    keys.judge_the_rest();
  }

  options.drafter.overrides = flags.overrides;
  const DrafterRequest::Kind kind = options.drafter.kind;
  if (flags.overrides.taps &&
      (kind == DrafterRequest::Kind::kNone || kind == DrafterRequest::Kind::kMtp)) {
    verdicts.error("", "--drafter-taps", "there is no drafter that reads taps",
                   "name one with --drafter, or remove this flag");
  } else if (kind == DrafterRequest::Kind::kNone) {
    refuse_unused_overrides(ReadingChoices(flags.overrides), verdicts);
  }
}

}  // namespace outrider
