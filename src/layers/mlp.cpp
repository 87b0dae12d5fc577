#include "layers/mlp.h"

namespace outrider {

MlpSettings read_mlp(const Config& config, std::string_view key, int width, MlpNames names) {
  return {
      .width = width, .inner = config.size(key), .names = names, .inner_key = config.path_of(key)};
}

Mlp::Mlp(const Binder& binder, const MlpSettings& settings) : activation_(settings.activation) {
  const MlpNames& names = settings.names;
  const int width = settings.width;
  const int inner = settings.inner;
  share_ = binder.divide({{inner, settings.inner_key, "channels of an MLP"}},
                         {{std::string(names.down), width, inner}});
  gate_ = Linear(binder, names.gate, inner, width, settings.biased, Use::kLayer, {.rows = share_});
  up_ = Linear(binder, names.up, inner, width, settings.biased, Use::kLayer, {.rows = share_});
  down_ = Linear(binder, names.down, width, inner, settings.biased, Use::kLayer, {.cols = share_});
}

void Mlp::forward(const Pass& pass, Matrix in, Destination out) const {
  down_.apply_summed(pass.scratch(), activate(pass, in), out);
}

void Mlp::write_term(const Pass& pass, Matrix in, Destination out) const {
  down_.apply(pass.backend(), activate(pass, in), out);
}

Matrix Mlp::activate(const Pass& pass, Matrix in) const {
  const Matrix gate = pass.take(gate_.rows());
  const Matrix up = pass.take(up_.rows());
  pass.backend().linear_then_activate(gate_.projection(in, {gate}), up_.projection(in, {up}),
                                      activation_);
  return gate;
}

void require_silu(const Config& config, std::string_view key) {
  const std::string name = config.text(key).value_or("silu");
  config.refuse_if(name != "silu" && name != "swish", key);
}

}  // namespace outrider
