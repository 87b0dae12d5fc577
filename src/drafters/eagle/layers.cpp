#include "drafters/eagle/layers.h"

#include <algorithm>

namespace outrider {
namespace {

bool stores_bias(const Binder& binder, std::initializer_list<std::string_view> modules) {
  return std::ranges::any_of(modules,
                             [&](auto module) { return binder.under(module).stores("bias"); });
}

}  // namespace

void bind_eagle_layers(const Binder& binder, const StackSettings& stack, FirstLayer first,
                       ChainParts& parts) {
  for (int i = 0; i < stack.depth(); ++i) {
    const Binder layer = layer_binder(binder, i);
    const Blueprint mixer = parts.blueprint(layer.under("self_attn"));
    AttentionSettings attention = stack.attention;
    attention.window = stack.windows[i];
    attention.qkv_bias |= stores_bias(mixer.binder, {"q_proj", "k_proj", "v_proj"});
    attention.output_bias |= stores_bias(mixer.binder, {"o_proj"});
    if (i == 0) attention.input_width = first.input_width;
    MlpSettings mlp = stack.mlp;
    mlp.biased = stores_bias(layer.under("mlp"), {"gate_proj", "up_proj", "down_proj"});

    const auto normed = [&](std::string_view name) {
      return std::make_unique<NormedResidual>(RmsNorm(layer, name, stack.width, stack.norm));
    };
    parts.layers.push_back({i == 0 ? std::move(first.mixer_residual) : normed("input_layernorm"),
                            std::make_unique<GroupedAttention>(mixer, attention),
                            normed("post_attention_layernorm"),
                            std::make_unique<Mlp>(layer.under("mlp"), mlp)});
  }
}

}  // namespace outrider
