// Step-3.7-Flash: gated attention and stacked experts, with settings that vary from layer to layer.
// transformers saves its config under other keys than the published ones, and both are read.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "layers/attention.h"
#include "models/reading.h"

namespace outrider {
namespace {

constexpr std::string_view kFull = "full_attention";
constexpr std::string_view kSliding = "sliding_attention";

struct LayerSettings {
  AttentionSettings attention;
  MlpSettings dense;
  MlpSettings shared;
  MixtureSettings experts;
};

NormStyle read_norm(const Config& config) {
  return {static_cast<float>(config.positive("rms_norm_eps", 1e-5)), true};
}

void refuse_variants(const Config& config) {
  require_silu(config);
  for (const char* key : {"use_head_wise_attn_gate", "use_moe_router_bias", "norm_expert_weight"}) {
    require_flag(config, key, true);
  }
  for (const char* key : {"sink", "use_mfa"}) require_flag(config, key, false);
  require_text(config, "moe_router_activation", "sigmoid");
  require_text(config, "att_impl_type", "GQA");
  config.refuse_if(std::ranges::count(config.integers("use_rope_layers"), 0) > 0,
                   "use_rope_layers");
  config.refuse_if(!config.has("layer_types"), "layer_types");
}

// A string of numbers with commas between them, or a list. Nothing if it is at fault.
std::optional<std::vector<int>> read_layer_numbers(const Config& config, std::string_view key) {
  if (config.is_list(key)) return config.integers(key);
  config.refuse_if(!config.is_text(key), key);
  if (!config.is_text(key)) return std::nullopt;
  const std::string text = *config.text(key);
  std::vector<int> layers;
  for (std::size_t at = 0; (at = text.find_first_not_of(", ", at)) != std::string::npos;) {
    const auto [end, error] =
        std::from_chars(&text[at], text.data() + text.size(), layers.emplace_back());
    if (error != std::errc()) {
      config.error(key, "expected layer numbers with commas between them",
                   "restore the published value");
      return std::nullopt;
    }
    at = end - text.data();
  }
  return layers;
}

// Whether each of the target's layers has experts. Where the config is at fault, the tensors say.
std::vector<bool> read_sparse_layers(const Config& config, int depth,
                                     FunctionRef<bool(int)> stores_experts) {
  constexpr std::string_view kTypesKey = "mlp_layer_types";
  if (config.has(kTypesKey)) {
    return LayerLists(config, depth).choices(kTypesKey, {"sparse"}, {"dense"}, stores_experts);
  }
  const auto listed = read_layer_numbers(config, "moe_layers_enum");
  std::vector<bool> sparse(depth);
  for (int i = 0; i < depth; ++i) {
    sparse[i] = listed ? std::ranges::count(*listed, i) > 0 : stores_experts(i);
  }
  return sparse;
}

Heads read_step_heads(const Config& config, std::string_view type) {
  constexpr std::string_view kSlidingKey = "num_sliding_attention_heads";
  const Config other = config.section("attention_other_setting");
  const Config keys = other.text("attention_type") == type ? other.over(config) : config;
  const std::string_view queries =
      type == kSliding && keys.has(kSlidingKey) ? kSlidingKey : "num_attention_heads";
  const std::string_view groups = spelling_in(keys, "num_attention_groups", "num_key_value_heads");
  Heads heads{keys.count(queries), keys.count(groups), keys.count("head_dim"),
              keys.path_of(queries), keys.path_of(groups)};
  check_grouping(keys, groups, heads);
  return heads;
}

// The attention of one type of layer, but for its rotation.
AttentionSettings read_attention(const Config& config, std::string_view type) {
  const Heads heads = read_step_heads(config, type);
  const double width = std::max(heads.width, 1);
  return {.hidden = config.size("hidden_size"),
          .heads = heads,
          .head_norm = read_norm(config),
          .query_scale = static_cast<float>(
              std::sqrt(width / config.positive("query_pre_attn_scalar", width))),
          .gate = OutputGate::kPerHead,
          .window = type == kSliding ? config.size("sliding_window") : 0};
}

// As transformers saves them: an object for each type of layer.
std::vector<RopeSettings> read_ropes_by_type(const Config& config, const std::vector<bool>& full) {
  std::vector<RopeSettings> ropes;
  for (const bool is_full : full) {
    const Config keys = config.section("rope_parameters").section(is_full ? kFull : kSliding);
    read_rope_scaling(keys, config, ropes.emplace_back(read_rope(keys, {.theta = std::nullopt})));
  }
  return ropes;
}

// As published: lists with an entry for each layer, and one scaling for the types that it names.
std::vector<RopeSettings> read_ropes_by_layer(const Config& config, const LayerLists& lists,
                                              const std::vector<bool>& full) {
  const std::vector<double> thetas =
      config.is_list("rope_theta")
          ? lists.numbers("rope_theta", [](int) { return RopeSettings().theta; })
          : std::vector(full.size(), config.within("rope_theta", kRopeBases));
  const std::vector<double> fractions =
      lists.numbers("partial_rotary_factors", [](int) { return 1.0; });
  const auto refuse_outside = [&](std::string_view key, const auto& values, Config::Range range) {
    config.refuse_if(
        std::ranges::any_of(values, [&](double v) { return v < range.least || v > range.most; }),
        key);
  };
  refuse_outside("rope_theta", thetas, kRopeBases);
  refuse_outside("partial_rotary_factors", fractions, kRopeFractions);

  RopeSettings scaled;
  read_rope_scaling(rope_section(config), config, scaled);
  const std::vector<std::string> scaled_types = config.texts("yarn_only_types");
  std::vector<RopeSettings> ropes(full.size());
  for (std::size_t i = 0; i < full.size(); ++i) {
    if (scaled_types.empty() || std::ranges::count(scaled_types, full[i] ? kFull : kSliding) > 0) {
      ropes[i] = scaled;
    }
    ropes[i].theta = thetas[i];
    ropes[i].fraction = fractions[i];
  }
  return ropes;
}

// transformers repeats the number of sliding heads under the number of each layer that has them.
void check_per_layer_heads(const Config& config, int sliding_heads) {
  const Config layers = config.section("per_layer_config");
  for (const std::string& layer : layers.keys()) {
    require_integer(layers.section(layer), "num_attention_heads", sliding_heads);
  }
}

// Of the target's layers, and then of `mtp_layers` more.
std::vector<LayerSettings> read_layers(const Config& config, int mtp_layers) {
  const int width = config.size("hidden_size");
  const int depth = config.count("num_hidden_layers");
  const LayerLists lists(config, depth, mtp_layers);
  const auto numbers = [&](std::string_view key, double usual) {
    return lists.numbers(key, [&](int) { return usual; });
  };
  const std::vector<bool> full =
      lists.choices("layer_types", {kFull}, {kSliding}, [](int i) { return i % 4 == 0; });
  const Config parameters = config.section("rope_parameters");
  const std::vector<RopeSettings> ropes = parameters.has(kFull) || parameters.has(kSliding)
                                              ? read_ropes_by_type(config, full)
                                              : read_ropes_by_layer(config, lists, full);
  const std::vector<double> limits = numbers("swiglu_limits", 0);
  const std::vector<double> shared_limits = numbers("swiglu_limits_shared", 0);
  if (!config.integers("use_rope_layers").empty()) numbers("use_rope_layers", 1);

  const AttentionSettings full_attention = read_attention(config, kFull);
  const AttentionSettings sliding_attention = read_attention(config, kSliding);
  check_per_layer_heads(config, sliding_attention.heads.queries);
  const MlpSettings dense = read_mlp(config, "intermediate_size", width);
  const MlpSettings shared = read_mlp(config, "share_expert_dim", width);
  const MixtureSettings experts{
      .expert = read_mlp(config, "moe_intermediate_size", width),
      .counts =
          read_expert_counts(config, spelling_in(config, "moe_num_experts", "n_routed_experts"),
                             spelling_in(config, "moe_top_k", "num_experts_per_tok"), depth),
      .routing = {.sigmoid = true,
                  .scale = static_cast<float>(config.positive("moe_router_scaling_factor", 1))},
      .routing_bias = "router_bias",
      .stacks_apart = true};

  std::vector<LayerSettings> layers;
  for (int i = 0; i < depth + mtp_layers; ++i) {
    LayerSettings layer{full[i] ? full_attention : sliding_attention, dense, shared, experts};
    layer.dense.activation = layer.shared.activation = {static_cast<float>(shared_limits[i]), true};
    layer.attention.rope = ropes[i];
    layer.experts.expert.activation = {static_cast<float>(limits[i]), true};
    layers.push_back(layer);
  }
  return layers;
}

Layer bind_layer(const Blueprint& layer, const LayerSettings& settings, bool has_experts) {
  const Binder& binder = layer.binder;
  auto mixer = std::make_unique<GroupedAttention>(layer.under("self_attn"), settings.attention);
  std::unique_ptr<Sublayer> feed_forward;
  if (has_experts) {
    feed_forward = std::make_unique<Mixture>(binder.under("moe"), settings.experts,
                                             Mlp(binder.under("share_expert"), settings.shared));
  } else {
    feed_forward = std::make_unique<Mlp>(binder.under("mlp"), settings.dense);
  }
  return pre_norm_layer(binder, settings.dense.width, *settings.attention.head_norm,
                        std::move(mixer), std::move(feed_forward));
}

void check_mtp_config(const Config& root, int layers) { read_layers(text_config(root), layers); }

Predictor build_mtp_layer(const Blueprint& layer, int index, int layers) {
  const Binder& binder = layer.binder;
  const Config config = text_config(binder.config());
  const LayerSettings settings =
      read_layers(config, layers)[config.count("num_hidden_layers") + index];
  const int width = settings.dense.width;
  const int vocabulary = config.size("vocab_size");
  const Binder head = binder.under("transformer.shared_head");
  Predictor predictor = bind_appended_join(binder, width, read_norm(config));
  predictor.layers.push_back(bind_layer(layer, settings, false));
  predictor.output_norm = RmsNorm(head, "norm", width, read_norm(config));
  predictor.embedding =
      bind_table_if_stored(binder, "embed_tokens", vocabulary, width, Use::kLookup);
  predictor.head = head.table("output", vocabulary, width, Use::kHead);
  return predictor;
}

}  // namespace

TargetParts build_step3p7(const Blueprint& root) {
  const Config config = text_config(root.binder.config());
  refuse_variants(config);
  TargetParts parts = read_outline("step3p7", config);
  const TextPrefix prefix(root.binder, {"model", "model.language_model"});
  const Binder model = root.binder.under(prefix.main());
  parts.bind_tables(model, "embed_tokens", root.binder, "lm_head", ties_head(root.binder.config()));
  const int depth = config.count("num_hidden_layers");
  const std::vector<bool> sparse = read_sparse_layers(
      config, depth, [&](int i) { return root.binder.under(prefix.layer(i)).stores("moe"); });
  const std::vector<LayerSettings> settings = read_layers(config, 0);
  for (int i = 0; i < depth; ++i) {
    parts.layers.push_back(bind_layer(root.under(prefix.layer(i)), settings[i], sparse[i]));
  }
  parts.final_norm = RmsNorm(model, "norm", parts.width, read_norm(config));
  for (const char* unused : {"vision_model", "vit_large_projector"}) {
    root.binder.skip(unused);
    root.binder.under("model").skip(unused);
  }

  parts.mtp = prefix.appended_mtp(depth);
  parts.mtp.check_config = check_mtp_config;
  parts.mtp.build = build_mtp_layer;
  parts.mtp.wiring = MtpDescription::Wiring::kStaggered;
  return parts;
}

}  // namespace outrider
