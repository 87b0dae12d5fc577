#include "layers/mlp.h"

namespace outrider {

Mlp::Mlp(const Binder& binder, const MlpSettings& settings)
    : gate_(binder, settings.names.gate, settings.inner, settings.width, settings.biased),
      up_(binder, settings.names.up, settings.inner, settings.width, settings.biased),
      down_(binder, settings.names.down, settings.width, settings.inner, settings.biased),
      activation_(settings.activation) {}

void Mlp::forward(const Pass& pass, Matrix in, Output out) const {
  const Matrix gate = pass.take(gate_.rows());
  const Matrix up = pass.take(up_.rows());
  project(pass.backend(), {gate_.projection(in, {gate}), up_.projection(in, {up})});
  pass.backend().activate(gate, up, activation_, gate);
  down_.apply(pass.backend(), gate, out);
}

void require_silu(const Config& config, std::string_view key) {
  const std::string name = config.text(key).value_or("silu");
  config.refuse_if(name != "silu" && name != "swish", key);
}

}  // namespace outrider
