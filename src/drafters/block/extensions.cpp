#include "drafters/block/extensions.h"

#include <fmt/core.h>

namespace outrider {
namespace {

using Kind = TransitionSettings::Kind;

ConvolutionSettings read_convolution(const Binder& layer, const Config& keys, int width) {
  constexpr int kMaxTaps = kMaxDraftDepth;
  const auto confirmed = [&](const Claim& claim, std::string_view tensor, int axis, int unit) {
    return confirm_size(claim, stored_extent(layer.under("attention_conv"), tensor, axis),
                        stored_extent(layer.under("mlp_conv"), tensor, axis), unit);
  };
  const int taps =
      confirmed({keys, "conv_kernel_size", keys.count("conv_kernel_size", 2)}, "base_kernel", 1, 1);
  keys.refuse_if(taps > kMaxTaps, "conv_kernel_size");
  const int group = keys.size("conv_group_size", 16);
  if (taps > kMaxTaps || group == kUnknownSize) return {};
  if (width % group != 0) {
    keys.error("conv_group_size", fmt::format("{} does not divide the width {}", group, width),
               "restore the published value");
    return {taps, kUnknownSize};
  }
  return {taps,
          confirmed({keys, "conv_group_size", width / group}, "kernel_projection", 0, 2 * taps)};
}

void read_selector(const Binder& binder, bool implied, BlockDescription& description) {
  const Config& keys = description.keys;
  const bool declared = implied || keys.has("selector_rank");
  if (!confirm_part(keys, "selector_rank", declared, binder, "candidate_selector")) {
    for (int i = 0; i < description.stack.depth() && is_faulted(keys, "selector_rank"); ++i) {
      layer_binder(binder, i).skip("attention_conv");
      layer_binder(binder, i).skip("mlp_conv");
    }
    return;
  }
  const Binder selector = binder.under("candidate_selector");
  description.transition = {
      .kind = Kind::kSelector,
      .rank = confirm_size({keys, "selector_rank", keys.size("selector_rank", 256)},
                           stored_extent(selector, "predecessor_codebook", 1),
                           stored_extent(selector, "successor_codebook", 1)),
      .candidates = keys.size("selector_top_k", 16)};
  description.convolution =
      read_convolution(layer_binder(binder, 0), keys, description.stack.width);
}

Kind read_markov_kind(const Binder& head, const Config& keys) {
  constexpr std::string_view kKey = "markov_head_type";
  const std::string type = keys.text(kKey).value_or("vanilla");
  keys.refuse_if(type != "vanilla" && type != "gated" && type != "rnn", kKey);
  const auto has = [&](std::string_view name, std::string_view module) {
    if (!is_faulted(keys, kKey)) return confirm_part(keys, kKey, type == name, head, module);
    head.skip(module);
    return false;
  };
  const bool gated = has("gated", "gate_proj");
  if (has("rnn", "joint_proj")) return Kind::kRecurrent;
  return gated ? Kind::kGated : Kind::kVanilla;
}

void read_markov_head(const Binder& binder, int implied_rank, BlockDescription& description) {
  constexpr std::string_view kKey = "markov_rank";
  const Config& keys = description.keys;
  const bool declared = keys.has(kKey) ? keys.number(kKey) != 0 : implied_rank > 0;
  if (!confirm_part(keys, kKey, declared, binder, "markov_head")) return;
  if (description.transition) {
    keys.error(kKey, "a Markov head together with a candidate selector is not supported",
               "use a drafter that has one of them");
    return binder.skip("markov_head");
  }
  const Binder head = binder.under("markov_head");
  const int rank = is_faulted(keys, kKey) ? kUnknownSize : keys.size(kKey, implied_rank);
  description.transition = {
      .kind = read_markov_kind(head, keys),
      .rank = confirm_size({keys, kKey, rank}, stored_extent(head, "markov_w1", 1),
                           stored_extent(head, "markov_w2", 1))};
}

ConfidenceInput read_confidence(const Binder& binder, const BlockDescription& description) {
  constexpr std::string_view kKey = "enable_confidence_head";
  constexpr std::string_view kHead = "confidence_head";
  const Config& keys = description.keys;
  if (is_faulted(keys, "markov_rank")) {
    binder.skip(kHead);
    return ConfidenceInput::kNone;
  }
  if (!confirm_part(keys, kKey, keys.flag(kKey).value_or(binder.stores(kHead)), binder, kHead)) {
    return ConfidenceInput::kNone;
  }
  const int stored = stored_extent(binder.under(kHead), "proj", 1).size;
  const bool with_token =
      keys.flag("confidence_head_with_markov").value_or(stored != description.stack.width);
  return with_token && description.transition ? ConfidenceInput::kHiddenAndToken
                                              : ConfidenceInput::kHidden;
}

}  // namespace

void read_extensions(const Binder& binder, ImpliedExtensions implied,
                     BlockDescription& description) {
  read_selector(binder, implied.selector, description);
  read_markov_head(binder, implied.markov_rank, description);
  description.confidence = read_confidence(binder, description);
}

}  // namespace outrider
