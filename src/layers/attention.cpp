#include "layers/attention.h"

#include <cmath>

#include "base/error.h"

namespace outrider {

Heads read_heads(const Config& config, int hidden, std::optional<int> default_width) {
  const int queries = config.count("num_attention_heads");
  const int divided = queries == kUnknownSize ? kUnknownSize : hidden / queries;
  const bool needs_width =
      !default_width && (divided > kMaxCount || hidden < queries) && hidden > 0;
  Heads heads{queries, config.count("num_key_value_heads", queries),
              needs_width ? config.count("head_dim")
                          : config.count("head_dim", default_width.value_or(divided)),
              config.path_of("num_attention_heads"), config.path_of("num_key_value_heads")};
  check_grouping(config, "num_key_value_heads", heads);
  return heads;
}

void check_grouping(const Config& config, std::string_view key, const Heads& heads) {
  if (heads.keys == kUnknownSize || heads.queries % heads.keys == 0) return;
  config.error(key,
               fmt::format("{} key heads do not divide {} query heads", heads.keys, heads.queries),
               "restore the published value");
}

GroupedAttention::GroupedAttention(const Blueprint& blueprint, const AttentionSettings& settings)
    : head_width_(settings.heads.width) {
  const Binder& binder = blueprint.binder;
  const Heads& heads = settings.heads;
  const int mixed = heads.queries * head_width_;
  share_ = binder.divide({{heads.queries, heads.queries_key, "attention heads"},
                          {heads.keys, heads.keys_key, "key and value heads", true}},
                         {{"o_proj", settings.hidden, mixed}});
  const Share keys = share_.of_groups(heads.keys);
  attention_ = {share_.of(heads.queries),
                settings.query_scale / std::sqrt(static_cast<float>(head_width_)), settings.window,
                settings.sees_block};
  cache_ = blueprint.state->add_cache({blueprint.state->cache_type(), keys.of(heads.keys),
                                       head_width_, head_width_, blueprint.first_position},
                                      settings.window);

  const int input = settings.input_width.value_or(settings.hidden);
  const auto cached = [&](std::string_view name) {
    return Linear(binder, name, heads.keys * head_width_, input, settings.qkv_bias, Use::kLayer,
                  {.rows = keys});
  };
  bind_queries(binder, settings, input);
  k_ = cached("k_proj");
  v_ = cached("v_proj");
  o_ = Linear(binder, "o_proj", settings.hidden, mixed, settings.output_bias, Use::kLayer,
              {.cols = share_});
  if (settings.head_norm && settings.head_norm_has_weights) {
    q_norm_ = RmsNorm(binder, "q_norm", head_width_, *settings.head_norm);
    k_norm_ = RmsNorm(binder, "k_norm", head_width_, *settings.head_norm);
  } else if (settings.head_norm) {
    q_norm_ = k_norm_ = RmsNorm::unweighted(head_width_, settings.head_norm->epsilon);
  }
  if (settings.rope) rope_ = Rope(binder, *settings.rope, head_width_, blueprint.first_position);
}

void GroupedAttention::bind_queries(const Binder& binder, const AttentionSettings& settings,
                                    int input) {
  const int rows = settings.heads.queries * head_width_;
  const Cut cut{.rows = share_};
  if (settings.gate == OutputGate::kInQueries) {
    const StoredModule fused = binder.module({"q_proj", 2 * rows, input});
    const auto half = [&](int first) {
      return Linear(binder.take(
          fused, Use::kLayer,
          {.rows = rows, .selection = {first, head_width_, 2 * head_width_}, .cut = cut}));
    };
    q_ = half(0);
    gate_ = half(head_width_);
    return;
  }
  q_ = Linear(binder, "q_proj", rows, input, settings.qkv_bias, Use::kLayer, cut);
  if (settings.gate == OutputGate::kPerValue) {
    gate_ = Linear(binder, "gate_proj", rows, input, false, Use::kLayer, cut);
  }
  if (settings.gate == OutputGate::kPerHead) {
    gate_ = Linear(binder, "g_proj", settings.heads.queries, input, false, Use::kPrecise, cut);
  }
}

void GroupedAttention::forward(const Pass& pass, Matrix in, Destination out) const {
  Backend& backend = pass.backend();
  const Matrix queries = pass.take(q_.rows());
  const Matrix keys = pass.take(k_.rows());
  const Matrix values = pass.take(v_.rows());
  const Matrix gates = gate_ ? pass.take(gate_.rows()) : Matrix();
  const Projection projections[] = {q_.projection(in, {queries}), k_.projection(in, {keys}),
                                    v_.projection(in, {values}),
                                    gate_ ? gate_.projection(in, {gates}) : Projection()};
  backend.linear({projections, gate_ ? 4U : 3U});
  store_projected(pass, keys, values, queries);

  const Matrix mixed = pass.take(queries.cols);
  backend.attend(pass.view(), pass.cache(cache_), attention_, queries, mixed);
  if (gate_) backend.multiply(mixed, gates, Gate::kSigmoid);
  o_.apply_summed(pass.scratch(), mixed, out);
}

void GroupedAttention::store(const Pass& pass, Matrix in) const {
  const Matrix keys = pass.take(k_.rows());
  const Matrix values = pass.take(v_.rows());
  project(pass.backend(), {k_.projection(in, {keys}), v_.projection(in, {values})});
  store_projected(pass, keys, values, {});
}

void GroupedAttention::store_projected(const Pass& pass, Matrix keys, Matrix values,
                                       Matrix queries) const {
  pass.backend().store(
      pass.view(), pass.cache(cache_), keys, values,
      {k_norm_.settings(), rope_.rotary({head_width_}), queries, q_norm_.settings()});
}

}  // namespace outrider
