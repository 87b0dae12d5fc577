#include "drafters/files/readings.h"

namespace outrider {
namespace {

std::optional<double> target_rotary_base(const Pairing& pairing) {
  Findings ignored;  // the target has reported its own faults
  const Config root(pairing.target_checkpoint.config(), "", ignored);
  const Config text = root.section("text_config").over(root);
  const Config keys = rope_section(text).over(text);
  if (!keys.is_list("rope_theta")) return keys.number("rope_theta");
  const std::vector<double> by_layer = keys.numbers("rope_theta");
  return by_layer.empty() ? std::nullopt : std::optional(by_layer.front());
}

}  // namespace

void offer_shifted_taps(const Pairing& pairing, const std::vector<int>& boundaries) {
  pairing.choices.choose(&Reading::taps, boundaries);
  for (const int shift : {1, -1}) {
    std::vector<int> shifted = boundaries;
    for (int& boundary : shifted) boundary += shift;
    if (shifted.empty() || shifted.front() < 0 || shifted.back() > pairing.target.depth()) continue;
    pairing.choices.offer(&Reading::taps, std::move(shifted));
  }
}

Tap choose_final_tap(const Pairing& pairing, bool normed) {
  return {pairing.target.depth(), pairing.choices.choose_either(&Reading::final_norm, normed)
                                      ? Tap::View::kFinalNormed
                                      : Tap::View::kContracted};
}

void choose_rotary_base(const Pairing& pairing, RopeSettings& rope) {
  rope.theta = pairing.choices.choose(&Reading::rope_theta, rope.theta);
  // A trainer copies the target's, or takes its library's default or a Qwen template's. The last
  // is a step towards a smaller base than any of those.
  for (const double base : {target_rotary_base(pairing).value_or(0), 1e4, 1e6, rope.theta / 10}) {
    if (base >= 100) pairing.choices.offer(&Reading::rope_theta, base);
  }
}

}  // namespace outrider
