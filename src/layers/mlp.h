#pragma once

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
};

// down(silu(gate x) * up x).
class Mlp final : public Sublayer {
 public:
  Mlp(const Binder& binder, const MlpSettings& settings);
  void forward(const Pass& pass, Matrix in, Output out) const override;

 private:
  Linear gate_;
  Linear up_;
  Linear down_;
  Activation activation_;
};

// Refuses any activation but SiLU under `key`.
void require_silu(const Config& config, std::string_view key = "hidden_act");

}  // namespace outrider
