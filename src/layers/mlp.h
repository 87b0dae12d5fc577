#pragma once

#include <string>
#include <string_view>

#include "layers/layer.h"

namespace outrider {

struct MlpNames {
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

struct MlpSettings {
  int width;
  int inner;
  Activation activation;
  bool biased = false;
  MlpNames names;
  std::string inner_key;  // of the config
};

// With the inner width that `key` gives.
MlpSettings read_mlp(const Config& config, std::string_view key, int width, MlpNames names = {});

// down(silu(gate x) * up x).
class Mlp final : public Sublayer {
 public:
  Mlp(const Binder& binder, const MlpSettings& settings);
  void forward(const Pass& pass, Matrix in, Destination out) const override;

  // For a caller that has more to add to the sum over the ranks.
  const Share& share() const { return share_; }
  void write_term(const Pass& pass, Matrix in, Destination out) const;

  // For a mixture that runs it among its experts.
  const Linear& gate() const { return gate_; }
  const Linear& up() const { return up_; }
  const Linear& down() const { return down_; }
  const Activation& activation() const { return activation_; }

 private:
  Matrix activate(const Pass& pass, Matrix in) const;

  Share share_;
  Linear gate_;
  Linear up_;
  Linear down_;
  Activation activation_;
};

// Refuses any activation but SiLU under `key`.
void require_silu(const Config& config, std::string_view key = "hidden_act");

}  // namespace outrider
