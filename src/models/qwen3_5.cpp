// Qwen3.5, dense or with experts: gated delta nets, with gated attention in every fourth layer.
#include "layers/attention.h"
#include "layers/delta_net.h"
#include "models/reading.h"

namespace outrider {
namespace {

constexpr std::string_view kMtpKey = "mtp_num_hidden_layers";

struct Settings {
  int width;
  int depth;
  NormStyle norm;
  AttentionSettings attention;
  MlpSettings mlp;  // with experts, the shared one
  std::optional<MixtureSettings> experts;
};

Settings read_settings(const Config& root) {
  const Config config = text_config(root);
  const int width = config.size("hidden_size");
  const int depth = config.count("num_hidden_layers");
  const NormStyle norm{static_cast<float>(config.positive("rms_norm_eps", 1e-6)), true};
  const bool has_experts = root.text("model_type").value_or("").starts_with("qwen3_5_moe");
  require_silu(config);
  require_flag(config, "attn_output_gate", true);
  require_flag(config, "attention_bias", false);
  return {.width = width,
          .depth = depth,
          .norm = norm,
          .attention = {.hidden = width,
                        .heads = read_heads(config, width, 256),
                        .rope = read_rope(config, {.fraction = 0.25}),
                        .head_norm = norm,
                        .gate = OutputGate::kInQueries},
          .mlp = read_mlp(
              config, has_experts ? "shared_expert_intermediate_size" : "intermediate_size", width),
          .experts =
              has_experts ? std::optional(read_qwen_experts(config, width, depth)) : std::nullopt};
}

DeltaNetSettings read_delta_net(const Config& config, const Settings& settings) {
  const std::string gate = config.text("output_gate_type").value_or("silu");
  config.refuse_if(gate != "silu" && gate != "swish" && gate != "sigmoid", "output_gate_type");
  DeltaNetSettings net{.hidden = settings.width,
                       .key_heads = config.count("linear_num_key_heads", 16),
                       .value_heads = config.count("linear_num_value_heads", 32),
                       .key_width = config.count("linear_key_head_dim", 128),
                       .value_width = config.count("linear_value_head_dim", 128),
                       .taps = config.count("linear_conv_kernel_dim", 4),
                       .norm_epsilon = settings.norm.epsilon,
                       .output_gate = gate == "sigmoid" ? Gate::kSigmoid : Gate::kSilu,
                       .key_heads_key = config.path_of("linear_num_key_heads"),
                       .value_heads_key = config.path_of("linear_num_value_heads")};
  check_grouping(config, "linear_num_key_heads", {net.value_heads, net.key_heads});
  return net;
}

std::unique_ptr<Sublayer> bind_feed_forward(const Binder& mlp, const Settings& settings) {
  if (!settings.experts) return std::make_unique<Mlp>(mlp, settings.mlp);
  return std::make_unique<Mixture>(
      mlp, *settings.experts, Mlp(mlp.under("shared_expert"), settings.mlp),
      Linear(mlp, "shared_expert_gate", 1, settings.width, false, Use::kPrecise));
}

// Without `net`, a layer of full attention.
Layer bind_layer(const Blueprint& layer, const Settings& settings, const DeltaNetSettings* net) {
  std::unique_ptr<Mixer> mixer;
  if (net != nullptr) {
    mixer = std::make_unique<DeltaNet>(layer.under("linear_attn"), *net);
  } else {
    mixer = std::make_unique<GroupedAttention>(layer.under("self_attn"), settings.attention);
  }
  return pre_norm_layer(layer.binder, settings.width, settings.norm, std::move(mixer),
                        bind_feed_forward(layer.binder.under("mlp"), settings));
}

void check_mtp_config(const Config& root, int /*layers*/) {
  const Config config = text_config(root);
  require_flag(config, "mtp_use_dedicated_embeddings", false);
  config.refuse_if(config.integer(kMtpKey) > 1, kMtpKey);
}

Predictor build_mtp_layer(const Blueprint& mtp, int /*index*/, int /*layers*/) {
  const Binder& binder = mtp.binder;
  const Settings settings = read_settings(binder.config());
  const auto norm = [&](std::string_view name) {
    return RmsNorm(binder, name, settings.width, settings.norm);
  };
  Predictor predictor{.embedding_norm = norm("pre_fc_norm_embedding"),
                      .state_norm = norm("pre_fc_norm_hidden"),
                      .join = Linear(binder, "fc", settings.width, 2 * settings.width),
                      .output_norm = norm("norm")};
  predictor.layers.push_back(bind_layer(mtp.under("layers", 0), settings, nullptr));
  return predictor;
}

}  // namespace

TargetParts build_qwen3_5(const Blueprint& root) {
  const Config whole = root.binder.config();
  const Config config = text_config(whole);
  const Settings settings = read_settings(whole);
  const DeltaNetSettings net = read_delta_net(config, settings);
  const int interval = std::max(config.count("full_attention_interval", 4), 1);
  const std::vector<bool> full =
      LayerLists(config, settings.depth)
          .choices("layer_types", {"full_attention"}, {"linear_attention"},
                   [&](int i) { return (i + 1) % interval == 0; });

  TargetParts parts = read_outline(settings.experts ? "qwen3_5_moe" : "qwen3_5", config);
  const Blueprint model =
      root.under(TextPrefix(root.binder, {"model.language_model", "model"}).main());
  parts.bind_tables(model.binder, "embed_tokens", root.binder, "lm_head", ties_head(whole));
  for (int i = 0; i < settings.depth; ++i) {
    parts.layers.push_back(
        bind_layer(model.under("layers", i), settings, full[i] ? nullptr : &net));
  }
  parts.final_norm = RmsNorm(model.binder, "norm", parts.width, settings.norm);

  for (const char* unused : {"model.visual", "visual", "mtp"}) root.binder.skip(unused);
  if (config.integer(kMtpKey).value_or(root.binder.stores("mtp")) > 0) {
    parts.mtp = {text_key(whole, kMtpKey), {"mtp"}, "fc.weight", check_mtp_config, build_mtp_layer};
  }
  return parts;
}

}  // namespace outrider
