#include "drafters/files/stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "drafters/files/evidence.h"
#include "layers/windows.h"

namespace outrider {
namespace {

// 0 if the tensors cannot tell.
int stored_depth(const Binder& binder, int declared) {
  int depth = 0;
  for (int i = 0; i < kMaxCount && (i < declared || i == depth); ++i) {
    const Binder layer = layer_binder(binder, i);
    if (binder.checkpoint().is_lost(layer.prefix() + "post_attention_layernorm.weight")) return 0;
    if (layer.stores("self_attn") || layer.stores("mlp")) depth = i + 1;
  }
  return depth;
}

int confirm_depth(const Config& config, const Binder& binder) {
  const int declared = config.count("num_hidden_layers");
  const int stored = stored_depth(binder, declared);
  const int depth = stored > 0 ? stored : declared;
  if (declared != kUnknownSize && declared != depth) {
    config.error("num_hidden_layers",
                 fmt::format("the config has {} layers, but {} are stored", declared, depth),
                 "download the drafter again, with the config that was published with it");
  }
  return depth;
}

// A drafter that states a window and no switch for it was trained with that window.
std::vector<int> read_stack_windows(const Config& config, const Binder& binder, StackStyle style) {
  const int depth = confirm_depth(config, binder);
  std::vector<int> windows =
      read_windows(config, std::min(depth, config.count("num_hidden_layers")),
                   {.is_on = style.slides_by_default || config.has("sliding_window")});
  windows.resize(depth);
  return windows;
}

Heads confirm_heads(const Config& config, const Binder& attention, Heads heads) {
  const auto rows = [&](std::string_view name) { return stored_extent(attention, name, 0); };
  const int width = confirm_size({config, "head_dim", heads.width}, rows("q_norm"), rows("k_norm"));
  if (width > kMaxCount) return {};
  const int queries = confirm_size({config, "num_attention_heads", heads.queries}, rows("q_proj"),
                                   stored_extent(attention, "o_proj", 1), width);
  // The fault may be the heads' width, and then it shows in the keys too.
  if (queries != heads.queries) return {};
  heads.keys = confirm_size({config, "num_key_value_heads", heads.keys}, rows("k_proj"),
                            rows("v_proj"), width);
  heads.width = width;
  return heads;
}

// A few missing biases are their own faults, and all four the key's.
bool read_bias(const Config& config, const Binder& attention) {
  constexpr std::array kBiases{"q_proj.bias", "k_proj.bias", "v_proj.bias", "o_proj.bias"};
  const auto stored =
      std::ranges::count_if(kBiases, [&](auto name) { return attention.find(name); });
  const bool declared = config.flag("attention_bias").value_or(false);
  if (!declared || stored > 0) return declared || stored == std::ssize(kBiases);
  return confirm_part(config, "attention_bias", true, attention, kBiases.front());
}

}  // namespace

Binder layer_binder(const Binder& binder, int index) {
  return index == 0 && binder.stores("midlayer") ? binder.under("midlayer")
                                                 : binder.under("layers", index);
}

StackSettings read_stack(const Config& config, const Binder& binder, StackStyle style) {
  const Binder first = layer_binder(binder, 0);
  const auto confirmed = [&](std::string_view key, std::string_view one, std::string_view other) {
    return confirm_size({config, key, config.size(key)}, stored_extent(first, one, 0),
                        stored_extent(first, other, 0));
  };
  const int width = confirmed("hidden_size", "self_attn.o_proj", "mlp.down_proj");
  const NormStyle norm{static_cast<float>(config.positive("rms_norm_eps", 1e-6))};
  const bool biased = read_bias(config, first.under("self_attn"));
  require_silu(config);
  return {.width = width,
          .norm = norm,
          .attention = {.hidden = width,
                        .heads = confirm_heads(config, first.under("self_attn"),
                                               read_heads(config, width)),
                        .rope = read_rope(config),
                        .qkv_bias = biased,
                        .output_bias = biased,
                        .head_norm = style.head_norms ? std::optional(norm) : std::nullopt},
          .mlp = {.width = width,
                  .inner = confirmed("intermediate_size", "mlp.gate_proj", "mlp.up_proj"),
                  .inner_key = config.path_of("intermediate_size")},
          .windows = read_stack_windows(config, binder, style)};
}

}  // namespace outrider
