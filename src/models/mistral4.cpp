// Mistral Small 4: latent attention and experts, in Mistral's own layout or in Hugging Face's.
#include <cmath>

#include "layers/latent_attention.h"
#include "models/reading.h"

namespace outrider {
namespace {

// The names that differ between the two layouts: of keys, then of tensors.
struct Dialect {
  std::string_view width, depth, heads, epsilon, dense_width;
  std::string_view experts, expert_width, shared_experts, routed_scale, groups;
  std::string_view attention_norm, attention, feed_forward_norm, dense, mixture;
  LatentNames latent;
  MlpNames mlp;
};

constexpr Dialect kNative{
    .width = "dim",
    .depth = "n_layers",
    .heads = "n_heads",
    .epsilon = "norm_eps",
    .dense_width = "hidden_dim",
    .experts = "num_experts",
    .expert_width = "expert_hidden_dim",
    .shared_experts = "num_shared_experts",
    .routed_scale = "routed_scale",
    .groups = "num_expert_groups",
    .attention_norm = "attention_norm",
    .attention = "attention",
    .feed_forward_norm = "ffn_norm",
    .dense = "feed_forward",
    .mixture = "",
    .latent = {"wq_a", "q_a_norm", "wq_b", "wkv_a_with_mqa", "kv_a_norm", "wkv_b", "wo"},
    .mlp = {.gate = "w1", .up = "w3", .down = "w2"}};

constexpr Dialect kHuggingFace{.width = "hidden_size",
                               .depth = "num_hidden_layers",
                               .heads = "num_attention_heads",
                               .epsilon = "rms_norm_eps",
                               .dense_width = "intermediate_size",
                               .experts = "n_routed_experts",
                               .expert_width = "moe_intermediate_size",
                               .shared_experts = "n_shared_experts",
                               .routed_scale = "routed_scaling_factor",
                               .groups = "n_group",
                               .attention_norm = "input_layernorm",
                               .attention = "self_attn",
                               .feed_forward_norm = "post_attention_layernorm",
                               .dense = "mlp",
                               .mixture = "mlp"};

constexpr std::string_view kOriginalContext = "original_max_position_embeddings";

bool is_native(const Binder& binder) { return binder.checkpoint().layout() == Layout::kMistral; }

void read_boost(const Config& config, std::string_view key, LatentSettings& attention) {
  attention.boost = static_cast<float>(config.within(key, {0, 100}, 0));
  if (attention.boost != 0) attention.boost_period = config.size(kOriginalContext);
}

void read_native_positions(const Config& config, LatentSettings& attention) {
  RopeSettings& rope = attention.rope.emplace();
  rope.theta = config.within("rope_theta", kRopeBases);
  read_boost(config.section("llama_4_scaling"), "beta", attention);
  const Config yarn = config.section("yarn");
  if (yarn.empty()) return;
  rope.scaling = RopeSettings::Scaling::kYarn;
  rope.factor = yarn.within("factor", kRopeFactors);
  rope.original_context = yarn.within(kOriginalContext, kRopeContexts);
  rope.beta_fast = yarn.within("beta", kRopeTurns, rope.beta_fast);
  rope.beta_slow = yarn.within("alpha", kRopeTurns, rope.beta_slow);
  if (yarn.flag("apply_scale").value_or(true) && rope.factor > 1) {
    attention.query_scale = static_cast<float>(std::pow(1 + 0.1 * std::log(rope.factor), 2));
  }
}

void read_hugging_face_positions(const Config& config, LatentSettings& attention) {
  attention.rope = read_rope(config);
  // These are the native files' weights, which YaRN does not scale, whatever mscale says.
  attention.rope->amplitude = 1;
  const Config scaling = rope_section(config);
  for (const char* key : {"attention_factor", "attn_factor"}) {
    scaling.refuse_if(scaling.number(key).value_or(1) != 1, key);
  }
  attention.rope->fraction = 1;  // of qk_rope_head_dim; a re-saved config counts the whole head
  read_boost(config.section("rope_scaling").over(config.section("rope_parameters")),
             "llama_4_scaling_beta", attention);
}

void refuse_variants(const Config& config, const Config& experts, const Dialect& dialect) {
  require_silu(config);
  require_integer(experts, dialect.groups, 1);
  require_integer(experts, "route_every_n", 1);
  for (const char* key : {"sliding_window", "dsa"}) config.refuse_if(config.has(key), key);
  for (const char* key : {"rope_interleave", "norm_topk_prob"}) require_flag(config, key, true);
  for (const char* key : {"attention_bias", "mlp_bias"}) require_flag(config, key, false);
}

struct Stack {
  int width;
  std::vector<Layer> layers;
  RmsNorm final_norm;
};

Stack bind_stack(const Blueprint& model) {
  const bool native = is_native(model.binder);
  const Dialect& dialect = native ? kNative : kHuggingFace;
  const Config config = text_config(model.binder.config());
  const Config moe = native ? config.section("moe") : config;
  refuse_variants(config, moe, dialect);

  const int width = config.size(dialect.width);
  // So that one override cuts layers in either layout.
  const int depth = config.count(kHuggingFace.depth, config.count(dialect.depth));
  const NormStyle norm{static_cast<float>(config.positive(dialect.epsilon, 1e-6))};
  LatentSettings attention = read_latent_sizes(
      config, width, dialect.heads, read_parts_per_layer(config, dialect.heads, depth), norm);
  attention.rotary_width = config.count("qk_rope_head_dim");
  attention.names = dialect.latent;
  (native ? read_native_positions : read_hugging_face_positions)(config, attention);

  const int dense_layers = moe.empty() ? depth : moe.integer("first_k_dense_replace").value_or(0);
  MlpSettings dense{};
  MixtureSettings experts{};
  std::optional<MlpSettings> shared;
  if (dense_layers > 0) dense = read_mlp(config, dialect.dense_width, width, dialect.mlp);
  if (!moe.empty()) {
    experts.expert = read_mlp(moe, dialect.expert_width, width, dialect.mlp);
    experts.counts = read_expert_counts(moe, dialect.experts, "num_experts_per_tok", depth);
    experts.routing.scale = static_cast<float>(moe.positive(dialect.routed_scale, 1));
    shared = read_shared_experts(moe, dialect.shared_experts, experts.expert);
  }

  Stack stack{width, {}, RmsNorm(model.binder, "norm", width, norm)};
  for (int i = 0; i < depth; ++i) {
    const Blueprint blueprint = model.under("layers", i);
    const Binder& binder = blueprint.binder;
    Layer& layer = stack.layers.emplace_back(Layer{
        std::make_unique<NormedResidual>(RmsNorm(binder, dialect.attention_norm, width, norm)),
        std::make_unique<LatentAttention>(blueprint.under(dialect.attention), attention),
        std::make_unique<NormedResidual>(RmsNorm(binder, dialect.feed_forward_norm, width, norm))});
    if (i < dense_layers) {
      layer.feed_forward = std::make_unique<Mlp>(binder.under(dialect.dense), dense);
    } else {
      layer.feed_forward = with_shared_experts(binder.under(dialect.mixture), experts, shared);
    }
  }
  return stack;
}

Predictor build_eagle_head(const Blueprint& root) {
  const Binder& binder = root.binder;
  auto [width, layers, final_norm] = bind_stack(root);
  const int vocabulary = binder.config().size("vocab_size");
  return {
      .join = Linear(binder, "eagle_linear", width, 2 * width),
      .layers = std::move(layers),
      .output_norm = final_norm,
      .embedding = bind_table_if_stored(binder, "tok_embeddings", vocabulary, width, Use::kLookup),
      .head = bind_table_if_stored(binder, "output", vocabulary, width, Use::kHead)};
}

}  // namespace

TargetParts build_mistral4(const Blueprint& root) {
  const Binder& binder = root.binder;
  const Config config = text_config(binder.config());
  const bool native = is_native(binder);
  const Blueprint model =
      native
          ? root
          : root.under(TextPrefix(binder, {"language_model.model", "model.language_model", "model"})
                           .main());
  auto [width, layers, final_norm] = bind_stack(model);
  TargetParts parts{.family = "mistral4",
                    .width = width,
                    .vocabulary = config.size("vocab_size"),
                    .max_context = read_max_context(config),
                    .layers = std::move(layers),
                    .final_norm = final_norm,
                    .eagle_head = build_eagle_head};
  if (native) {
    parts.bind_tables(binder, "tok_embeddings", binder, "output",
                      config.flag("tied_embeddings").value_or(false));
  } else {
    const bool beside_model = model.binder.prefix() == "language_model.model.";
    parts.bind_tables(model.binder, "embed_tokens", binder,
                      beside_model ? binder.first_stored({"language_model.lm_head", "lm_head"})
                                   : binder.first_stored({"lm_head", "language_model.lm_head"}),
                      ties_head(binder.config()));
  }
  for (const char* unused : {"vision_encoder", "vision_language_adapter", "patch_merger",
                             "pre_mm_projector_norm", "vision_tower", "multi_modal_projector",
                             "model.vision_tower", "model.multi_modal_projector"}) {
    binder.skip(unused);
  }
  return parts;
}

}  // namespace outrider
