// Llama, Qwen2, Qwen3 and Qwen3 MoE: one decoder, which they vary in biases, head norms and
// experts.
#include <algorithm>

#include "layers/attention.h"
#include "layers/windows.h"
#include "models/reading.h"

namespace outrider {
namespace {

// Each layer's experts, if it has any.
std::vector<std::optional<MixtureSettings>> read_experts(const Config& config, int width,
                                                         int depth) {
  MixtureSettings experts = read_qwen_experts(config, width, depth);
  experts.routing.normalize = config.flag("norm_topk_prob").value_or(false);
  const std::vector<int> dense = config.integers("mlp_only_layers");
  const int interval = std::max(config.count("decoder_sparse_step", 1), 1);
  std::vector<std::optional<MixtureSettings>> layers(depth);
  for (int i = 0; i < depth; ++i) {
    if ((i + 1) % interval == 0 && std::ranges::count(dense, i) == 0) layers[i] = experts;
  }
  return layers;
}

std::vector<int> read_family_windows(const Config& config, const TargetParts& parts, int depth) {
  // transformers gives Llama no window, and vLLM only those that layer_types lists.
  if (parts.family == "llama" && !config.has("layer_types")) {
    const bool is_on = config.flag("use_sliding_window").value_or(true);
    const bool is_narrow =
        config.has("sliding_window") && config.number("sliding_window") < parts.max_context;
    config.refuse_if(is_on && is_narrow, "sliding_window");
    return std::vector<int>(depth);
  }
  const std::optional<int> first = parts.family == "qwen3_moe" ? std::nullopt : std::optional(28);
  std::vector<int> windows = read_windows(config, depth, {.first_layer = first, .positions = 4096});
  const bool slides = std::ranges::count(windows, 0) < depth;
  config.refuse_if(slides && config.flag("use_sliding_window") == false, "layer_types");
  return windows;
}

// Qwen's 1M models were trained with plain attention, and need dual chunks only past that length.
void stop_before_dual_chunks(const Config& config, int& max_context) {
  constexpr std::string_view kTrained = "original_max_position_embeddings";
  const Config chunks = config.section("dual_chunk_attention_config");
  if (chunks.empty()) return;
  max_context = std::min(max_context, std::max(chunks.size(kTrained), 2));
  chunks.report(Severity::kNote, kTrained,
                "the context ends here, since dual chunk attention is not supported", "");
}

}  // namespace

TargetParts build_llama(const Blueprint& root) {
  const Config config = root.binder.config();
  TargetParts parts = read_outline(config.text("model_type").value_or("llama"), config);
  const int depth = config.count("num_hidden_layers");
  const bool qwen2 = parts.family == "qwen2";
  const bool qwen3 = parts.family == "qwen3";
  const bool moe = parts.family == "qwen3_moe";
  const NormStyle norm{static_cast<float>(config.positive("rms_norm_eps", 1e-6))};
  const bool attention_bias = config.flag("attention_bias").value_or(false);
  AttentionSettings attention{
      .hidden = parts.width,
      .heads = read_heads(config, parts.width, qwen3 ? std::optional(128) : std::nullopt),
      .rope = read_rope(config),
      .qkv_bias = qwen2 || attention_bias,
      .output_bias = !qwen2 && attention_bias,
      .head_norm = qwen3 || moe ? std::optional(norm) : std::nullopt};
  require_silu(config);
  stop_before_dual_chunks(config, parts.max_context);
  const std::vector<int> windows = read_family_windows(config, parts, depth);
  const auto experts = moe ? read_experts(config, parts.width, depth)
                           : std::vector<std::optional<MixtureSettings>>(depth);
  MlpSettings mlp{};
  if (!moe || std::ranges::any_of(experts, [](const auto& layer) { return !layer; })) {
    mlp = read_mlp(config, "intermediate_size", parts.width);
    mlp.biased = config.flag("mlp_bias").value_or(false);
  }

  const Blueprint model = root.under(
      TextPrefix(root.binder, {"model", "model.language_model", "language_model.model"}).main());
  parts.bind_tables(model.binder, "embed_tokens", root.binder,
                    root.binder.first_stored({"lm_head", "language_model.lm_head"}),
                    ties_head(config));
  for (int i = 0; i < depth; ++i) {
    const Blueprint layer = model.under("layers", i);
    attention.window = windows[i];
    std::unique_ptr<Sublayer> feed_forward;
    if (experts[i]) {
      feed_forward = std::make_unique<Mixture>(layer.binder.under("mlp"), *experts[i]);
    } else {
      feed_forward = std::make_unique<Mlp>(layer.binder.under("mlp"), mlp);
    }
    parts.layers.push_back(
        pre_norm_layer(layer.binder, parts.width, norm,
                       std::make_unique<GroupedAttention>(layer.under("self_attn"), attention),
                       std::move(feed_forward)));
  }
  parts.final_norm = RmsNorm(model.binder, "norm", parts.width, norm);
  return parts;
}

}  // namespace outrider
