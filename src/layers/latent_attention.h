#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layers/indexer.h"
#include "layers/layer.h"
#include "layers/rope.h"

namespace outrider {

struct LatentNames {
  std::string_view query_down = "q_a_proj";
  std::string_view query_norm = "q_a_layernorm";
  std::string_view query_up = "q_b_proj";
  std::string_view latent_down = "kv_a_proj_with_mqa";
  std::string_view latent_norm = "kv_a_layernorm";
  std::string_view latent_up = "kv_b_proj";
  std::string_view out = "o_proj";
};

struct LatentSettings {
  int hidden;
  int heads;
  int query_rank;
  int latent_rank;
  int plain_width;  // of a head's query and key, before the values that turn
  int value_width;
  NormStyle norm;
  int rotary_width = 0;
  std::optional<RopeSettings> rope;
  float query_scale = 1;  // on top of head width^-1/2
  float boost = 0;        // as in Attention
  int boost_period = 1;
  std::optional<IndexerSettings> indexer;
  LatentNames names;
  std::string heads_key;  // of the config
};

// Reads the keys that all dialects spell alike. `heads` came from `heads_key`.
LatentSettings read_latent_sizes(const Config& config, int hidden, std::string_view heads_key,
                                 int heads, NormStyle norm);

// Multi-head latent attention. The cache holds each token's latent and rotary key, and is never
// expanded: a head's key rows are folded into its query, and its value rows applied to the result.
// Ranks divide the heads. Every head reads all of the latent, so each rank keeps the whole cache,
// and runs the whole indexer.
class LatentAttention final : public Mixer {
 public:
  LatentAttention(const Blueprint& blueprint, const LatentSettings& settings);

  void forward(const Pass& pass, Matrix in, Destination out) const override;
  void store(const Pass& pass, Matrix in) const override;

 private:
  void store_projected(const Pass& pass, Matrix in, Matrix entries) const;
  Rotary rotary() const;  // of an entry, or of a folded query
  Indices select(const Pass& pass, Matrix in, Matrix query_latents) const;
  Matrix fold_queries(const Pass& pass, Matrix query_latents) const;

  int rotary_width_;
  Attention attention_;
  CacheId cache_;
  Linear query_down_;
  RmsNorm query_norm_;
  Linear query_up_;
  Linear latent_down_;
  RmsNorm latent_norm_;
  std::vector<Linear> key_folds_;  // for each head, [latent rank, plain width]
  std::vector<Linear> value_ups_;  // for each head, [value width, latent rank]
  Linear out_;
  Rope rope_;
  std::optional<Indexer> indexer_;
};

}  // namespace outrider
