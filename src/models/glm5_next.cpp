// GLM-5.3-Flash: KDA and sparse latent attention over hyper-connections, with no positions.
#include <algorithm>

#include "layers/delta_net.h"
#include "layers/hyper_connection.h"
#include "layers/latent_attention.h"
#include "models/reading.h"

namespace outrider {
namespace {

// What the MTP layer has in common with the target.
struct Settings {
  int width;
  int depth;
  NormStyle norm;
  LatentSettings attention;
  MixtureSettings experts;
  std::optional<MlpSettings> shared;
};

IndexerSettings read_indexer(const Config& config) {
  constexpr int kMostSelected = 1 << 16;
  const int budget = config.bounded("index_topk", 2048, kMostSelected);
  const int pool = config.count("index_kpool", 16);
  if (budget != kUnknownSize && budget < pool) {
    config.error("index_topk", "expected room for at least one pool of index_kpool positions",
                 "restore the published value");
  }
  return {config.count("index_n_heads", 32), config.count("index_head_dim", 128), pool,
          budget / std::max(pool, 1)};
}

Settings read_settings(const Config& config) {
  const int width = config.size("hidden_size");
  const int depth = config.count("num_hidden_layers");
  const NormStyle norm{static_cast<float>(config.positive("rms_norm_eps", 1e-5))};
  LatentSettings attention =
      read_latent_sizes(config, width, "num_attention_heads",
                        read_parts_per_layer(config, "num_attention_heads", depth), norm);
  attention.indexer = read_indexer(config);
  MlpSettings expert = read_mlp(config, "moe_intermediate_size", width);
  expert.activation.limit = static_cast<float>(config.positive("swiglu_limit", 10));
  const MixtureSettings experts{
      .expert = expert,
      .counts = read_expert_counts(config, "n_routed_experts", "num_experts_per_tok", depth),
      .routing = {.sigmoid = true,
                  .scale = static_cast<float>(config.positive("routed_scaling_factor", 2.5))},
      .routing_bias = "gate.e_score_correction_bias"};
  return {width,     depth,   norm,
          attention, experts, read_shared_experts(config, "n_shared_experts", experts.expert)};
}

void refuse_variants(const Config& config, int depth) {
  require_silu(config);
  require_integer(config, "qk_rope_head_dim", 0);
  require_integer(config, "n_group", 1);
  require_text(config, "scoring_func", "sigmoid");
  require_flag(config, "attention_bias", false);
  for (const char* key :
       {"mhc", "norm_topk_prob", "index_kpool_compress", "index_kpool_always_select_tail"}) {
    require_flag(config, key, true);
  }
  LayerLists(config, depth).choices("indexer_types", {"full"}, {}, [](int) { return true; });
  if (config.has("indexer_types")) return;
  // Other ways to say that layers share an indexer.
  require_integer(config, "index_topk_freq", 1);
  config.refuse_if(config.has("index_topk_pattern"), "index_topk_pattern");
}

// To transformers, a null bound asks for a softplus in place of the sigmoid, unless
// linear_attn_config is there and leaves safe_gate on.
float read_decay_bound(const Config& config, const Config& nested) {
  constexpr std::string_view kNestedKey = "gate_lower_bound";
  const bool is_nested = std::ranges::count(nested.keys(), kNestedKey) > 0;
  const Config& holder = is_nested ? nested : config;
  const std::string_view key = is_nested ? kNestedKey : "linear_lower_bound";
  const bool is_null = !holder.has(key) && std::ranges::count(holder.keys(), key) > 0;
  if (!nested.flag("safe_gate").value_or(!nested.empty()) && is_null) {
    holder.error(key, "null, which asks for a decay without a bound, is not supported",
                 "use a checkpoint without this setting; ignoring it would give wrong results");
  }
  const double flat = config.number("linear_lower_bound").value_or(-5);
  const double bound = is_nested ? nested.number(key).value_or(-5) : flat;
  holder.refuse_if(bound >= 0 || bound < -kMaxCount, key);
  return static_cast<float>(bound);
}

DeltaNetSettings read_kda(const Config& config, const Settings& settings) {
  const Config nested = config.section("linear_attn_config");
  const auto count = [&](std::string_view key, std::string_view flat_key, int usual) {
    return nested.count(key, config.count(flat_key, usual));
  };
  const int heads = count("num_heads", "linear_num_heads", 64);
  const std::string heads_key =
      nested.has("num_heads") ? nested.path_of("num_heads") : config.path_of("linear_num_heads");
  const int width = count("head_dim", "linear_head_dim", 128);
  return {.hidden = settings.width,
          .key_heads = heads,
          .value_heads = heads,
          .key_width = width,
          .value_width = width,
          .taps = count("short_conv_kernel_size", "linear_conv_kernel_dim", 4),
          .norm_epsilon = settings.norm.epsilon,
          .output_gate = Gate::kSigmoid,
          .channel_decay_bound = read_decay_bound(config, nested),
          .key_heads_key = heads_key,
          .value_heads_key = heads_key};
}

HyperConnectionSettings read_streams(const Config& config, const Settings& settings) {
  constexpr int kMostStreams = 16;
  const int most = std::min(kMostStreams, kMaxSize / std::max(settings.width, 1));
  return {settings.width, std::min(config.bounded("hc_mult", 4, most), most),
          config.count("hc_sinkhorn_iters", 20),
          static_cast<float>(config.positive("hc_eps", 1e-6)), settings.norm.epsilon};
}

void check_mtp_config(const Config& root, int /*layers*/) {
  require_integer(text_config(root), "num_nextn_predict_layers", 1);
}

Predictor build_mtp_layer(const Blueprint& layer, int /*index*/, int /*layers*/) {
  const Binder& binder = layer.binder;
  const Config config = text_config(binder.config());
  const Settings settings = read_settings(config);
  const int vocabulary = config.size("vocab_size");
  Predictor predictor = bind_appended_join(binder, settings.width, settings.norm);
  predictor.layers.push_back(pre_norm_layer(
      binder, settings.width, settings.norm,
      std::make_unique<LatentAttention>(layer.under("self_attn"), settings.attention),
      with_shared_experts(binder.under("mlp"), settings.experts, settings.shared)));
  predictor.output_norm = RmsNorm(binder, "shared_head.norm", settings.width, settings.norm);
  predictor.embedding =
      bind_table_if_stored(binder, "embed_tokens", vocabulary, settings.width, Use::kLookup);
  predictor.head =
      bind_table_if_stored(binder, "shared_head.head", vocabulary, settings.width, Use::kHead);
  return predictor;
}

}  // namespace

TargetParts build_glm5_next(const Blueprint& root) {
  const Config config = text_config(root.binder.config());
  const Settings settings = read_settings(config);
  refuse_variants(config, settings.depth);
  const DeltaNetSettings kda = read_kda(config, settings);
  const HyperConnectionSettings streams = read_streams(config, settings);
  MlpSettings mlp = read_mlp(config, "intermediate_size", settings.width);
  mlp.activation = settings.experts.expert.activation;
  const LayerLists lists(config, settings.depth);
  const std::vector<bool> linear =
      lists.choices("layer_types", {"linear_attention"},
                    {"deepseek_sparse_attention", "indexed_attention", "full_attention"},
                    [](int i) { return i % 4 != 3; });
  const int first_sparse = config.integer("first_k_dense_replace").value_or(3);
  const std::vector<bool> dense = lists.choices("mlp_layer_types", {"dense"}, {"sparse"},
                                                [&](int i) { return i < first_sparse; });

  TargetParts parts = read_outline("glm5_next", config);
  parts.streams = streams.streams;
  const TextPrefix prefix(root.binder, {"model.language_model", "model"});
  const Blueprint model = root.under(prefix.main());
  parts.bind_tables(model.binder, "embed_tokens", root.binder, "lm_head",
                    ties_head(root.binder.config()));
  for (int i = 0; i < settings.depth; ++i) {
    const Blueprint blueprint = model.under("layers", i);
    const Binder& binder = blueprint.binder;
    const auto residual = [&](const std::string& name, std::string_view norm) {
      return std::make_unique<HyperConnection>(
          binder, name, streams, RmsNorm(binder, norm, settings.width, settings.norm));
    };
    Layer& layer = parts.layers.emplace_back();
    layer.mixer_residual = residual("hc_attn", "input_layernorm");
    if (linear[i]) {
      layer.mixer = std::make_unique<DeltaNet>(blueprint.under("self_attn"), kda);
    } else {
      layer.mixer =
          std::make_unique<LatentAttention>(blueprint.under("self_attn"), settings.attention);
    }
    layer.feed_forward_residual = residual("hc_ffn", "post_attention_layernorm");
    if (dense[i]) {
      layer.feed_forward = std::make_unique<Mlp>(binder.under("mlp"), mlp);
    } else {
      layer.feed_forward =
          with_shared_experts(binder.under("mlp"), settings.experts, settings.shared);
    }
  }
  parts.final_norm = RmsNorm(model.binder, "norm", parts.width, settings.norm);
  root.binder.skip("model.visual");

  parts.mtp = prefix.appended_mtp(settings.depth);
  parts.mtp.check_config = check_mtp_config;
  parts.mtp.build = build_mtp_layer;
  parts.mtp.blanks_first_embedding = true;
  if (config.flag("index_share_for_mtp_iteration").value_or(false)) {
    parts.mtp.shared_selection_width = settings.attention.indexer->selection_width();
  }
  return parts;
}

}  // namespace outrider
