// Muse Glimmer: gated attention, mostly in sliding windows, with a norm on each side of each part.
#include <algorithm>

#include "layers/attention.h"
#include "models/reading.h"

namespace outrider {
namespace {

std::vector<AttentionSettings> read_attention(const Config& config, int width, NormStyle norm) {
  const int depth = config.count("num_hidden_layers");
  const auto is_usually_full = [&](int i) { return (depth - 1 - i) % 4 == 0; };
  const RopeSettings rope = read_rope(config, {.theta = std::nullopt});
  const LayerLists lists(config, depth);
  const std::vector<bool> full =
      lists.choices("layer_types", {"full_attention"}, {"sliding_attention"}, is_usually_full);
  const std::vector<double> thetas =
      lists.numbers("layer_rope_theta", [&](int i) { return is_usually_full(i) ? 0 : rope.theta; });
  // The references only test these for zero, so it is unknown what another value would mean.
  const bool has_theta = config.section("rope_parameters").over(config).has("rope_theta");
  config.refuse_if(
      has_theta && std::ranges::any_of(
                       thetas, [&](double theta) { return theta != 0 && theta != rope.theta; }),
      "layer_rope_theta");
  require_flag(config, "attention_bias", false);

  const int window = config.size("sliding_window", 2048);
  std::vector<AttentionSettings> layers(
      depth, {.hidden = width,
              .heads = read_heads(config, width, 128),
              .head_norm = norm,
              .head_norm_has_weights = false,
              .query_scale = static_cast<float>(config.positive("qk_scale_factor", 3.87)),
              .gate = OutputGate::kPerValue});
  for (int i = 0; i < depth; ++i) {
    if (thetas[i] != 0) layers[i].rope = rope;
    if (!full[i]) layers[i].window = window;
  }
  return layers;
}

// Its names would load, but its post_attention_layernorm is another norm.
bool refuse_early_export(const Binder& model) {
  if (!model.stores("layers.0.post_attn_norm")) return false;
  model.fault(
      "layers.0.post_attn_norm.weight",
      "this is an early export, with post_attn_norm and post_ffn_norm, and is not supported",
      "use the current revision of the model");
  model.skip("layers");
  return true;
}

}  // namespace

TargetParts build_muse_glimmer(const Blueprint& root) {
  const Config config = text_config(root.binder.config());
  TargetParts parts = read_outline("muse_glimmer", config);
  const int width = parts.width;
  const NormStyle before{static_cast<float>(config.positive("rms_norm_eps", 1e-5)), true};
  const NormStyle after{static_cast<float>(config.positive("post_norm_eps", 1e-8)), true};
  const std::vector<AttentionSettings> attention = read_attention(config, width, before);
  const MlpSettings mlp = read_mlp(config, "intermediate_size", width);
  require_silu(config, "hidden_activation");
  parts.logit_scale = static_cast<float>(config.positive("output_multiplier", 0.19611613513818404));
  parts.logit_cap = static_cast<float>(config.positive("final_logit_softcapping", 20));

  const Blueprint model =
      root.under(TextPrefix(root.binder, {"model.language_model", "model"}).main());
  parts.bind_tables(model.binder, "embed_tokens", root.binder, "lm_head",
                    ties_head(root.binder.config()));
  parts.embedding_norm = RmsNorm::unweighted(width, before.epsilon);
  const bool refused = refuse_early_export(model.binder);
  for (int i = 0; i < std::ssize(attention) && !refused; ++i) {
    const Blueprint layer = model.under("layers", i);
    const auto between = [&](std::string_view first, std::string_view second) {
      return std::make_unique<NormedResidual>(RmsNorm(layer.binder, first, width, before),
                                              RmsNorm(layer.binder, second, width, after));
    };
    parts.layers.push_back(
        {between("input_layernorm", "post_attention_layernorm"),
         std::make_unique<GroupedAttention>(layer.under("self_attn"), attention[i]),
         between("pre_feedforward_layernorm", "post_feedforward_layernorm"),
         std::make_unique<Mlp>(layer.binder.under("mlp"), mlp)});
  }
  parts.final_norm = RmsNorm(model.binder, "norm", width, {before.epsilon});

  for (const char* unused : {"vision_tower", "vision_adapter", "vision_projection"}) {
    root.binder.under("model").skip(unused);
  }
  return parts;
}

}  // namespace outrider
