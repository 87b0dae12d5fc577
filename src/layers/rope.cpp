#include "layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace outrider {
namespace {

using Scaling = RopeSettings::Scaling;
constexpr double kTurn = 2 * std::numbers::pi;

double yarn_amplitude(const Config& scaling, double factor) {
  const auto gain = [&](double m) { return factor <= 1 ? 1 : 1 + 0.1 * m * std::log(factor); };
  const double mscale = scaling.number("mscale").value_or(0);
  const double all_dim = scaling.number("mscale_all_dim").value_or(0);
  return scaling.positive("attention_factor",
                          mscale != 0 && all_dim != 0 ? gain(mscale) / gain(all_dim) : gain(1));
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
  const char* key = scaling.has("rope_type") ? "rope_type" : "type";
  const std::string kind = scaling.text(key).value_or("default");
  if (kind == "default") return;
  if (kind != "linear" && kind != "llama3" && kind != "yarn") return scaling.refuse_if(true, key);
  settings.scaling = kind == "linear" ? Scaling::kLinear
                     : kind == "yarn" ? Scaling::kYarn
                                      : Scaling::kLlama3;
  settings.factor = scaling.positive("factor");
  if (kind == "linear") return;
  settings.original_context =
      scaling.positive("original_max_position_embeddings", model.number("max_position_embeddings"));
  if (kind == "llama3") {
    settings.low_frequency_factor = scaling.positive("low_freq_factor");
    settings.high_frequency_factor = scaling.positive("high_freq_factor");
    return;
  }
  settings.beta_fast = scaling.positive("beta_fast", settings.beta_fast);
  settings.beta_slow = scaling.positive("beta_slow", settings.beta_slow);
  settings.truncate = scaling.flag("truncate").value_or(true);
  settings.amplitude = yarn_amplitude(scaling, settings.factor);
}

Config rope_section(const Config& config) {
  const Config old_style = config.section("rope_scaling");
  return old_style.empty() ? config.section("rope_parameters") : old_style;
}

RopeSettings read_rope(const Config& config, RopeDefaults defaults) {
  const Config parameters = rope_section(config);
  const Config keys = parameters.over(config);
  RopeSettings settings;
  settings.theta = keys.positive("rope_theta", defaults.theta);
  if (defaults.theta && !keys.has("rope_theta") &&
      config.section("rope_parameters").has("rope_theta")) {
    config.report(Severity::kWarning, "rope_scaling",
                  "it replaces rope_parameters, whose rope_theta is therefore not used",
                  "put rope_theta in rope_scaling too, or the scaling in rope_parameters");
  }
  settings.fraction = keys.positive("partial_rotary_factor", defaults.fraction);
  keys.refuse_if(settings.fraction > 1, "partial_rotary_factor");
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

void Rope::apply(const Pass& pass, Matrix x, RopePlacement placement) const {
  if (pairs_ == 0) return;
  pass.backend().rotate(pass.view(),
                        {frequencies_.data(), pairs_, placement.head_width, placement.first_column,
                         placement.adjacent, amplitude_, first_position_},
                        x);
}

}  // namespace outrider
