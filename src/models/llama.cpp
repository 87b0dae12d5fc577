// Llama, Qwen2 and Qwen3: one decoder, which they vary in biases and head norms.
#include "layers/attention.h"
#include "layers/mlp.h"
#include "pairing/target.h"

namespace outrider {

TargetParts build_llama(const Blueprint& root) {
  const Config config = root.binder.config();
  TargetParts parts{.family = config.text("model_type").value_or("llama"),
                    .width = config.size("hidden_size"),
                    .vocabulary = config.size("vocab_size"),
                    .max_context = read_max_context(config)};
  const bool qwen2 = parts.family == "qwen2";
  const bool qwen3 = parts.family == "qwen3";
  const NormStyle norm{static_cast<float>(config.positive("rms_norm_eps", 1e-6))};
  const bool attention_bias = config.flag("attention_bias").value_or(false);
  const AttentionSettings attention{
      .hidden = parts.width,
      .heads = read_heads(config, parts.width, qwen3 ? std::optional(128) : std::nullopt),
      .rope = read_rope(config),
      .qkv_bias = qwen2 || attention_bias,
      .output_bias = !qwen2 && attention_bias,
      .head_norm = qwen3 ? std::optional(norm) : std::nullopt};
  const MlpSettings mlp{.width = parts.width,
                        .inner = config.size("intermediate_size"),
                        .biased = config.flag("mlp_bias").value_or(false)};
  require_silu(config);
  config.refuse_if(config.flag("use_sliding_window").value_or(false), "use_sliding_window");

  const Blueprint model = root.under("model");
  parts.bind_tables(model.binder, "embed_tokens", root.binder, "lm_head",
                    config.flag("tie_word_embeddings").value_or(false));
  for (int i = 0, depth = config.count("num_hidden_layers"); i < depth; ++i) {
    const Blueprint layer = model.under("layers", i);
    parts.layers.push_back(
        pre_norm_layer(layer.binder, parts.width, norm,
                       std::make_unique<GroupedAttention>(layer.under("self_attn"), attention),
                       std::make_unique<Mlp>(layer.binder.under("mlp"), mlp)));
  }
  parts.final_norm = RmsNorm(model.binder, "norm", parts.width, norm);
  return parts;
}

}  // namespace outrider
