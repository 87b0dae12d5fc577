#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "layers/layer.h"
#include "layers/rope.h"

namespace outrider {

struct Heads {
  int queries;
  int keys;
  int width;
  std::string queries_key;  // of the config
  std::string keys_key;
};

// Reads num_attention_heads, num_key_value_heads and head_dim, which by default divides `hidden`.
Heads read_heads(const Config& config, int hidden, std::optional<int> default_width = std::nullopt);
// Reports `key` unless the key heads divide the query heads.
void check_grouping(const Config& config, std::string_view key, const Heads& heads);

// The sigmoid that scales the heads' results before o_proj.
enum class OutputGate : std::uint8_t {
  kNone,
  kInQueries,  // each head of q_proj has its query rows, then as many gate rows
  kPerValue,   // gate_proj
  kPerHead,    // g_proj
};

struct AttentionSettings {
  int hidden;
  Heads heads;
  std::optional<RopeSettings> rope;
  std::optional<int> input_width;  // where it is not `hidden`
  bool qkv_bias = false;
  bool output_bias = false;
  std::optional<NormStyle> head_norm;  // q_norm and k_norm
  bool head_norm_has_weights = true;
  float query_scale = 1;  // on top of head width^-1/2
  OutputGate gate = OutputGate::kNone;
  int window = 0;
  bool sees_block = false;
};

// Grouped-query attention over a paged cache: {q,k,v,o}_proj below the blueprint's prefix.
class GroupedAttention final : public Mixer {
 public:
  GroupedAttention(const Blueprint& blueprint, const AttentionSettings& settings);

  void forward(const Pass& pass, Matrix in, Destination out) const override;
  void store(const Pass& pass, Matrix in) const override;

 private:
  void bind_queries(const Binder& binder, const AttentionSettings& settings, int input);
  void store_projected(const Pass& pass, Matrix keys, Matrix values, Matrix queries) const;

  Share share_;  // of the query heads
  Linear q_;
  Linear k_;
  Linear v_;
  Linear gate_;
  Linear o_;
  RmsNorm q_norm_;
  RmsNorm k_norm_;
  Rope rope_;
  int head_width_;
  Attention attention_;
  CacheId cache_;
};

}  // namespace outrider
