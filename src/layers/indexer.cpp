#include "layers/indexer.h"

namespace outrider {

Indexer::Indexer(const Blueprint& blueprint, const IndexerSettings& settings, int hidden,
                 int query_rank)
    : settings_(settings) {
  const Binder& binder = blueprint.binder;
  const int width = settings.head_width;
  keys_ = Linear(binder, "wk", width, hidden, false, Use::kPrecise);
  key_norm_weight_ = binder.floats("k_norm.weight", {width}, {.dummy = 1});
  key_norm_bias_ = binder.floats("k_norm.bias", {width});
  pooling_logits_ = Linear(binder.take(
      binder.module(
          {.name = "index_kpool_compress_gate", .rows = width, .cols = hidden, .bare = true}),
      Use::kPrecise));
  pooling_bias_ = binder.floats("index_kpool_compress_ape", {settings.pool, width});
  queries_ = Linear(binder, "wq_b", settings.heads * width, query_rank);
  head_weights_ = Linear(binder, "weights_proj", settings.heads, hidden, false, Use::kPrecise);

  StateLayout& state = *blueprint.state;
  pooled_ = state.add_cache({state.cache_type(), 1, width, 0, blueprint.first_position}, 0);
  members_ =
      state.add_cache({DType::kF32, 1, 2 * width, 0, blueprint.first_position}, settings.pool);
}

void Indexer::store(const Pass& pass, Matrix in) const {
  constexpr float kKeyNormEpsilon = 1e-6F;
  Backend& backend = pass.backend();
  const int width = settings_.head_width;
  const Matrix members = pass.take(2 * width);
  const Matrix keys = members.columns(0, width);
  project(backend, {keys_.projection(in, {keys}),
                    pooling_logits_.projection(in, {members.columns(width, width)})});
  const Norm key_norm{.width = width,
                      .epsilon = kKeyNormEpsilon,
                      .weight = key_norm_weight_.data(),
                      .bias = key_norm_bias_.data(),
                      .centered = true};
  backend.store(pass.view(), pass.cache(members_), members, {}, {key_norm});
  backend.pool_keys(pass.view(), pass.cache(members_), pooling_bias_.data(), settings_.pool,
                    pass.cache(pooled_));
}

void Indexer::select(const Pass& pass, Matrix in, Matrix query_latents, Indices selection) const {
  const Scratch::Scope scope(pass.scratch());
  const Matrix queries = pass.take(queries_.rows());
  const Matrix head_weights = pass.take(settings_.heads);
  project(pass.backend(), {queries_.projection(query_latents, {queries}),
                           head_weights_.projection(in, {head_weights})});
  pass.backend().select_keys(pass.view(), pass.cache(pooled_), settings_.pool, settings_.pools,
                             queries, head_weights, selection);
}

}  // namespace outrider
