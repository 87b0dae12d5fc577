#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layers/draft_log.h"
#include "layers/layer.h"

namespace outrider {

struct DeltaNetSettings {
  int hidden;
  int key_heads;
  int value_heads;
  int key_width;
  int value_width;
  int taps;  // of the convolution
  float norm_epsilon;
  Gate output_gate;
  // If set, the layer is KDA, whose every key channel has its own decay, with this lower bound on
  // its logarithm. Otherwise it is the gated delta net, with one decay for each head.
  std::optional<float> channel_decay_bound;
  std::string key_heads_key;  // of the config
  std::string value_heads_key;
};

// Linear attention by the delta rule, after a short convolution. Its state is of a fixed size.
class DeltaNet final : public Mixer, public Recurrence {
 public:
  DeltaNet(const Blueprint& blueprint, const DeltaNetSettings& settings);

  void forward(const Pass& pass, Matrix in, Destination out) const override;
  void store(const Pass& pass, Matrix in) const override;
  void replay(const Pass& pass, Matrix inputs) const override;

 private:
  // Some adjacent columns of q, k and v.
  struct Convolved {
    Linear projection;
    FloatsHandle filter;
    int first_column;
    std::size_t state_offset;
  };

  // A projection, which may be the product of two of low rank.
  struct Factored {
    Linear inner;  // may be absent
    Linear outer;

    Projection projection(Scratch& scratch, Matrix in, Matrix out) const {
      return outer.projection(inner ? inner.apply(scratch, in) : in, {out});
    }
  };

  void bind_gated_delta_net(const Blueprint& blueprint);
  void bind_kda(const Blueprint& blueprint);
  // This rank's share of `count` of the projection's channels, from `first` on.
  void add_convolved(const Blueprint& blueprint, const StoredModule& projection,
                     std::string_view filter, int first, int count, Share share);

  // Returns, and logs, all that the state needs of each row: q, k and v, the decay, then beta.
  // Fills `gates` too, unless it is empty.
  Matrix project_inputs(const Pass& pass, Matrix in, Matrix gates) const;
  Matrix advance(const Pass& pass, Matrix inputs) const;  // overwrites `inputs`

  DeltaNetSettings settings_;
  Share values_;  // of the heads
  Share keys_;
  std::vector<Convolved> convolved_;
  int channels_ = 0;  // of them all
  Factored decay_;
  Linear beta_;
  Factored gate_;
  FloatsHandle a_log_;
  FloatsHandle decay_bias_;
  RmsNorm norm_;
  Linear out_;
  std::size_t state_offset_;
};

}  // namespace outrider
