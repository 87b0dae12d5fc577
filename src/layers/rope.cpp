#include "layers/rope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace outrider {
namespace {

using Scaling = RopeSettings::Scaling;
constexpr double kTurn = 2 * std::numbers::pi;

bool is_null(const Config& config, std::string_view key) {
  return !config.has(key) && std::ranges::count(config.keys(), key) > 0;
}

double yarn_amplitude(const Config& scaling, double factor) {
  constexpr Config::Range kAmplitudes{0.01, 100};
  constexpr Config::Range kWeights{0, 100};
  const auto gain = [&](double m) { return 1 + 0.1 * m * std::log(factor); };
  const double mscale = scaling.within("mscale", kWeights, 0);
  const double all_dim = scaling.within("mscale_all_dim", kWeights, 0);
  const double amplitude =
      scaling.within("attention_factor", kAmplitudes,
                     mscale != 0 && all_dim != 0 ? gain(mscale) / gain(all_dim) : gain(1));
  const double correction = scaling.within("attn_factor", kAmplitudes, 1);
  if (correction != 1) {
    scaling.report(Severity::kNote, "attn_factor",
                   "it multiplies YaRN's amplitude, as in SGLang; transformers and vLLM ignore it",
                   "to get their results, set it to 1");
  }
  return amplitude * correction;
}

// Pairs that turn less than `least` times are slowed, and those that turn over `most` are not.
void read_turns(const Config& scaling, std::string_view least_key, double& least,
                std::string_view most_key, double& most, bool is_required) {
  const int errors = scaling.findings().error_count();
  least = scaling.within(least_key, kRopeTurns, is_required ? std::nullopt : std::optional(least));
  most = scaling.within(most_key, kRopeTurns, is_required ? std::nullopt : std::optional(most));
  if (least <= most || scaling.findings().error_count() > errors) return;
  scaling.error(most_key,
                fmt::format("expected at least {} ({}), found {}", least_key, least, most),
                "restore the published value");
}

// How much of pair j's frequency is slowed by the factor, from 0 to 1.
double slowed_share(const RopeSettings& rope, int width, int j, double frequency) {
  if (rope.scaling == Scaling::kNone) return 0;
  if (rope.scaling == Scaling::kLinear) return 1;
  if (rope.scaling == Scaling::kLlama3) {
    const double turns = rope.original_context * frequency / kTurn;
    const double span = std::max(rope.high_frequency_factor - rope.low_frequency_factor, 1e-9);
    return 1 - std::clamp((turns - rope.low_frequency_factor) / span, 0.0, 1.0);
  }
  const auto pair_with = [&](double turns) {
    return width * std::log(rope.original_context / (kTurn * turns)) / (2 * std::log(rope.theta));
  };
  const double fast = pair_with(rope.beta_fast);
  const double slow = pair_with(rope.beta_slow);
  const double low = std::max(rope.truncate ? std::floor(fast) : fast, 0.0);
  const double high = std::min(rope.truncate ? std::ceil(slow) : slow, width - 1.0);
  return std::clamp((j - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

}  // namespace

void read_rope_scaling(const Config& scaling, const Config& model, RopeSettings& settings) {
  const std::string old_kind = scaling.text("type").value_or("default");
  const std::string kind = scaling.text("rope_type").value_or(old_kind);
  const char* key = scaling.has("rope_type") ? "rope_type" : "type";
  if (kind == "default") return scaling.refuse_if(old_kind != kind && old_kind != "mrope", "type");
  if (kind != "linear" && kind != "llama3" && kind != "yarn") return scaling.refuse_if(true, key);
  settings.scaling = kind == "linear" ? Scaling::kLinear
                     : kind == "yarn" ? Scaling::kYarn
                                      : Scaling::kLlama3;
  settings.factor = scaling.within("factor", kRopeFactors);
  if (kind == "linear") return;
  // transformers lets the model's own key outrank the scaling's.
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const Config& holder = model.has(kOriginal) ? model : scaling;
  settings.original_context = holder.has(kOriginal) || is_null(holder, kOriginal)
                                  ? holder.within(kOriginal, kRopeContexts)
                                  : model.positive("max_position_embeddings");
  if (kind == "llama3") {
    return read_turns(scaling, "low_freq_factor", settings.low_frequency_factor, "high_freq_factor",
                      settings.high_frequency_factor, true);
  }
  read_turns(scaling, "beta_slow", settings.beta_slow, "beta_fast", settings.beta_fast, false);
  settings.truncate = scaling.flag("truncate").value_or(true);
  settings.amplitude = yarn_amplitude(scaling, settings.factor);
}

Config rope_section(const Config& config) {
  const Config old_style = config.section("rope_scaling");
  return old_style.empty() ? config.section("rope_parameters") : old_style;
}

RopeSettings read_rope(const Config& config, RopeDefaults defaults) {
  const Config parameters = rope_section(config);
  const Config keys = parameters.over(config).over(config.section("rope_parameters"));
  RopeSettings settings;
  // The usual base is for configs older than rope_parameters, and not for one that has lost it.
  settings.theta = keys.within("rope_theta", kRopeBases,
                               is_null(config, "rope_parameters") ? std::nullopt : defaults.theta);
  settings.fraction = keys.within("partial_rotary_factor", kRopeFractions, defaults.fraction);
  read_rope_scaling(parameters, config, settings);
  return settings;
}

Rope::Rope(const Binder& binder, const RopeSettings& settings, int width, int first_position)
    : amplitude_(static_cast<float>(settings.amplitude)), first_position_(first_position) {
  const int turning = static_cast<int>(width * std::clamp(settings.fraction, 0.0, 1.0));
  pairs_ = turning / 2;
  std::vector<float> frequencies;
  for (int j = 0; j < pairs_; ++j) {
    const double frequency = std::pow(settings.theta, -2.0 * j / turning);
    const double share = slowed_share(settings, turning, j, frequency);
    frequencies.push_back(static_cast<float>(frequency * (1 - share + share / settings.factor)));
  }
  if (pairs_ > 0) frequencies_ = binder.constants(std::move(frequencies));
}

Rotary Rope::rotary(RopePlacement placement) const {
  return {frequencies_.data(), pairs_,     placement.head_width, placement.first_column,
          placement.adjacent,  amplitude_, first_position_};
}

}  // namespace outrider
