// The dialects of DFlash, DFlash2 and DSpark.
#include "drafters/block/description.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json.h"
#include "drafters/block/extensions.h"
#include "drafters/files/dialect.h"
#include "drafters/files/readings.h"

namespace outrider {
namespace {

constexpr std::string_view kMuseType = "muse_glimmer_assistant";
constexpr std::string_view kMuseDefaults = R"({
  "hidden_size": 6656, "intermediate_size": 19968, "num_hidden_layers": 5,
  "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
  "rope_theta": 500000, "sliding_window": 2048, "block_size": 16, "mask_token_id": 201818,
  "target_layer_ids": [1, 13, 25, 37, 49]})";

constexpr std::array<std::string_view, 2> kZLabArchitectures{"DFlashDraftModel",
                                                             "DFlash2DraftModel"};
constexpr std::array<std::string_view, 4> kDeepSpecArchitectures{
    "DSparkDraftModel", "Qwen3DSparkModel", "Qwen3OmniDSparkModel", "DSparkSpeculator"};

// Settings that would load cleanly and then ruin acceptance.
void refuse_variants(const Binder& binder, const Config& keys, int depth) {
  for (const char* key : {"use_swa", "attention_sink_bias"}) {
    keys.refuse_if(keys.flag(key).value_or(false), key);
  }
  for (const char* key : {"is_neox_style", "rope_is_neox_style"}) {
    keys.refuse_if(!keys.flag(key).value_or(true), key);
  }
  for (const char* key : {"attention_value_scale", "logit_scale"}) {
    keys.refuse_if(keys.number(key).value_or(1) != 1, key);
  }
  keys.refuse_if(!keys.integers("no_rope_layers").empty(), "no_rope_layers");
  for (int i = 0; i < depth && is_faulted(keys, "attention_sink_bias"); ++i) {
    layer_binder(binder, i).skip("self_attn.attention_sink_bias");
  }
  if (binder.checkpoint().has_file("mask_embedding.pt")) {
    keys.findings().error(binder.checkpoint().source().name, "mask_embedding.pt",
                          "a mask embedding in a file of its own is not supported",
                          "use a drafter whose mask token is a row of the embedding");
  }
}

float read_scale(const Config& keys, std::string_view key) {
  return static_cast<float>(keys.positive(key, 1));
}

// What every dialect spells alike.
BlockDescription describe_common(const Pairing& pairing, std::string dialect, const Config& keys,
                                 const Config& layers, TapClaim taps, bool is_muse = false) {
  StackSettings stack =
      read_stack(layers, pairing.binder, {.head_norms = true, .slides_by_default = is_muse});
  stack.attention.rope->fraction = 1;  // the key may have been copied from the target
  refuse_variants(pairing.binder, keys.over(layers), stack.depth());
  const int vocabulary = layers.size(
      "vocab_size", is_muse ? std::optional(pairing.target.parts().vocabulary) : std::nullopt);
  const bool capped =
      keys.has("final_logit_softcapping") && keys.number("final_logit_softcapping") > 0;
  return {.dialect = std::move(dialect),
          .keys = keys,
          .stack = stack,
          .target = {.width = read_target_width(keys, layers, stack.width),
                     .vocabulary = {layers, "vocab_size", vocabulary},
                     .taps = std::move(taps),
                     .mask_token = read_mask_token(keys, "mask_token_id")},
          .embedding_scale = read_scale(keys, "input_embedding_scale"),
          .logit_scale = read_scale(keys, "output_multiplier"),
          .logit_cap = capped ? read_scale(keys, "final_logit_softcapping") : 0};
}

void read_block(const Pairing& pairing, std::optional<int> usual_rows, bool usually_from_anchor,
                BlockDescription& description) {
  const Config& keys = description.keys;
  description.drafts_from_anchor = pairing.choices.choose_either(
      &Reading::sample_from_anchor, keys.flag("sample_from_anchor").value_or(usually_from_anchor));
  const int rows = keys.count("block_size", usual_rows);
  const int drafts = description.drafts_from_anchor ? rows : rows - 1;
  if (drafts >= 1 && drafts <= kMaxDraftDepth) {
    description.draft_tokens = description.trained_drafts = drafts;
  } else if (rows != kUnknownSize) {
    keys.error("block_size",
               fmt::format("a block of {} rows gives {} drafts, and from 1 to {} are supported",
                           rows, drafts, kMaxDraftDepth),
               "restore the published value");
  }
}

Causality read_causal(const Config& keys, Causality usual) {
  const std::optional<bool> older = keys.flag("causal");
  const std::optional<bool> causal = keys.has("is_causal") ? keys.flag("is_causal") : older;
  if (!causal) return usual;
  return *causal ? Causality::kAll : Causality::kNone;
}

// Spread evenly over the target, as z-lab's training code places them.
std::vector<int> usual_taps(int drafter_depth, int target_depth) {
  if (drafter_depth == 1) return {target_depth / 2 + 1};
  std::vector<int> taps;
  for (int i = 0; i < drafter_depth; ++i) {
    const double layer = 1 + i * (target_depth - 4.0) / (drafter_depth - 1);
    taps.push_back(static_cast<int>(std::nearbyint(layer)) + 1);
  }
  return taps;
}

BlockDescription describe_speculators(const Pairing& pairing, const Config& layers) {
  const Config root = pairing.binder.config();
  const std::string type = *speculators_type(root);
  BlockDescription description =
      describe_common(pairing, "speculators", root, layers,
                      read_taps(pairing, root, "aux_hidden_state_layer_ids", 0));
  const bool non_causal = root.flag("sliding_window_non_causal").value_or(type != "dspark");
  description.causal =
      read_causal(root.over(layers), non_causal ? Causality::kNone : Causality::kSliding);
  read_block(pairing, 8, false, description);
  read_extensions(pairing.binder,
                  {.selector = type == "dflash2", .markov_rank = type == "dspark" ? 256 : 0},
                  description);

  // The stated length goes with the config's own row layout.
  if (description.drafts_from_anchor != root.flag("sample_from_anchor").value_or(false)) {
    return description;
  }
  const Config proposal = speculators_proposal(root);
  const std::optional<int> stated = read_length(proposal, "speculative_tokens");
  if (stated && description.draft_tokens && stated != description.draft_tokens) {
    proposal.report(Severity::kWarning, "speculative_tokens",
                    fmt::format("it is {}, but block_size and sample_from_anchor ({}) imply {}",
                                *stated, description.drafts_from_anchor, *description.draft_tokens),
                    "`outrider check --probe` shows how sample_from_anchor was set in training");
  }
  if (stated) description.draft_tokens = stated;
  return description;
}

BlockDescription describe_muse(const Pairing& pairing) {
  static const Json kDefaults = parse_json(kMuseDefaults, "the assistant's defaults");
  const Config root = pairing.binder.config();
  const Config keys =
      root.section("dflash_config").over(root).over({kDefaults, "", root.findings()});
  BlockDescription description = describe_common(
      pairing, "Muse", keys, keys, read_taps(pairing, keys, "target_layer_ids", 1), true);
  description.fuser = "encoder.fc";
  description.fuser_norm = "encoder.output_norm_enc";
  description.causal = read_causal(keys, Causality::kNone);
  read_block(pairing, std::nullopt, false, description);
  return description;
}

// z-lab's and DeepSpec's differ only in their defaults.
BlockDescription describe_flat(const Pairing& pairing, const Config& keys, bool deepspec) {
  BlockDescription description =
      describe_common(pairing, deepspec ? "DeepSpec" : "z-lab", keys, keys,
                      read_taps(pairing, keys, "target_layer_ids", 1));
  if (!deepspec && description.stack.depth() > 0) {
    guess_taps(description.target.taps,
               usual_taps(description.stack.depth(),
                          keys.count("num_target_layers", pairing.target.depth())));
  }
  description.tables = {.embedding = deepspec, .head = deepspec};
  description.causal = read_causal(keys, Causality::kSliding);
  read_block(pairing, deepspec ? std::nullopt : std::optional(16), deepspec, description);
  read_extensions(pairing.binder, {.selector = architecture_of(keys) == "DFlash2DraftModel"},
                  description);
  return description;
}

BlockDescription choose_reading(const Pairing& pairing, BlockDescription description) {
  offer_shifted_taps(pairing, description.target.taps.boundaries);
  choose_rotary_base(pairing, *description.stack.attention.rope);

  // Unless only some layers slide, kSliding is one of the other two.
  const auto full = std::ranges::count(description.stack.windows, 0);
  const bool mixed = full > 0 && full < description.stack.depth();
  const auto plainest = [&](Causality causal) {
    if (mixed || causal != Causality::kSliding) return causal;
    return full > 0 ? Causality::kNone : Causality::kAll;
  };
  description.causal = pairing.choices.choose(&Reading::causal, plainest(description.causal));
  for (const Causality other : {Causality::kNone, Causality::kSliding, Causality::kAll}) {
    if (plainest(other) == plainest(description.causal)) continue;
    pairing.choices.offer(&Reading::causal, plainest(other));
  }
  return description;
}

}  // namespace

bool is_block_drafter(const Binder& binder) {
  const Config root = binder.config();
  if (const auto type = speculators_type(root)) {
    return type == "dflash" || type == "dflash2" || type == "dspark";
  }
  const std::string architecture = architecture_of(root);
  return root.text("model_type") == kMuseType || root.has("dflash_config") ||
         architecture.find("DFlash") != std::string::npos ||
         architecture.find("DSpark") != std::string::npos ||
         (binder.stores("fc") && binder.stores("hidden_norm"));
}

std::optional<BlockDescription> describe_block_drafter(const Pairing& pairing) {
  const Config root = pairing.binder.config();
  const Config keys = root.section("dflash_config").over(root);
  if (!keys.flag("use_aux_hidden_state").value_or(true)) {
    keys.refuse_if(true, "use_aux_hidden_state");
    return std::nullopt;
  }
  if (speculators_type(root)) {
    const std::optional<Config> layers = speculators_layers(root);
    if (!layers) return std::nullopt;
    return choose_reading(pairing, describe_speculators(pairing, *layers));
  }
  const std::optional<std::string> type = root.text("model_type");
  if (type == kMuseType) return choose_reading(pairing, describe_muse(pairing));
  const bool z_lab = std::ranges::count(kZLabArchitectures, architecture_of(root)) > 0;
  const bool deepspec = std::ranges::count(kDeepSpecArchitectures, architecture_of(root)) > 0;
  if (type == "qwen3" && (z_lab || deepspec)) {
    return choose_reading(pairing, describe_flat(pairing, keys, deepspec));
  }
  root.refuse_if(true, type == "qwen3" ? "architectures" : "model_type");
  return std::nullopt;
}

}  // namespace outrider
