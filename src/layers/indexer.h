#pragma once

#include "layers/layer.h"

namespace outrider {

struct IndexerSettings {
  int heads;
  int head_width;
  int pool;   // positions that are chosen together
  int pools;  // that a row chooses

  // Of an Attention::selection: its length, the chosen pools, and an incomplete one.
  int selection_width() const { return (pools + 1) * pool; }
};

// Chooses the positions that each row of a sparse attention layer sees.
class Indexer {
 public:
  Indexer(const Blueprint& blueprint, const IndexerSettings& settings, int hidden, int query_rank);

  int selection_width() const { return settings_.selection_width(); }

  void store(const Pass& pass, Matrix in) const;
  // After store(). `query_latents` are those of the attention layer.
  void select(const Pass& pass, Matrix in, Matrix query_latents, Indices selection) const;

 private:
  IndexerSettings settings_;
  Linear keys_;
  FloatsHandle key_norm_weight_;
  FloatsHandle key_norm_bias_;
  Linear pooling_logits_;
  FloatsHandle pooling_bias_;
  Linear queries_;
  Linear head_weights_;
  CacheId pooled_;
  CacheId members_;  // kept only until their pool is complete
};

}  // namespace outrider
