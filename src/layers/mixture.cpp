#include "layers/mixture.h"

#include "base/error.h"

namespace outrider {

Mixture::Mixture(const Binder& binder, const MixtureSettings& settings, std::optional<Mlp> shared,
                 Linear shared_gate)
    : router_(binder, "gate", settings.counts.total, settings.expert.width, false, Use::kPrecise),
      routing_(settings.routing),
      chosen_(settings.counts.chosen),
      activation_(settings.expert.activation),
      shared_(std::move(shared)),
      shared_gate_(shared_gate) {
  if (!settings.routing_bias.empty()) {
    bias_ = binder.floats(settings.routing_bias, {settings.counts.total});
  }
  if (settings.counts.total != kUnknownSize) bind_experts(binder, settings);
}

void Mixture::bind_experts(const Binder& binder, const MixtureSettings& settings) {
  const MlpNames& names = settings.expert.names;
  const int count = settings.counts.total;
  const int width = settings.expert.width;
  const int inner = settings.expert.inner;
  const double read_share = static_cast<double>(chosen_) / count;
  const auto stack = [&](std::string_view name, int rows, int cols, bool bare) {
    return binder.module(
        {std::string(name), rows, cols, count, bare, fmt::format("for {} experts", count)});
  };
  const auto unstack = [&](Bank& bank, const StoredModule& module, int rows, int first_row = 0) {
    for (int e = 0; e < count; ++e) {
      bank.add(binder.take(module, Use::kLayer, {e, rows, {first_row}}, read_share));
    }
  };

  constexpr std::string_view kFused = "experts.gate_up_proj";
  const bool numbered = binder.stores("experts.0");
  if (!numbered &&
      (binder.stores(kFused) || binder.lists(kFused) || binder.stores("experts.down_proj"))) {
    const StoredModule fused = stack(kFused, 2 * inner, width, true);
    unstack(gates_, fused, inner);
    unstack(ups_, fused, inner, inner);
    unstack(downs_, stack("experts.down_proj", width, inner, true), width);
  } else if (!numbered && settings.stacks_apart) {
    unstack(gates_, stack(names.gate, inner, width, false), inner);
    unstack(ups_, stack(names.up, inner, width, false), inner);
    unstack(downs_, stack(names.down, width, inner, false), width);
  } else {
    for (int e = 0; e < count; ++e) {
      const Binder expert = binder.under("experts", e);
      const auto matrix = [&](std::string_view name, int rows, int cols) {
        return expert.take(expert.module({std::string(name), rows, cols}), Use::kLayer, {},
                           read_share);
      };
      gates_.add(matrix(names.gate, inner, width));
      ups_.add(matrix(names.up, inner, width));
      downs_.add(matrix(names.down, width, inner));
    }
  }
}

std::span<const Weight* const> Mixture::Bank::weights() const {
  if (weights_.empty()) {
    for (const MatrixHandle matrix : matrices_) weights_.push_back(&matrix.weight());
  }
  return weights_;
}

void Mixture::forward(const Pass& pass, Matrix in, Output out) const {
  const Indices chosen = pass.scratch().take<std::int32_t>(in.rows, chosen_);
  const Matrix weights = pass.take(chosen_);
  Routing routing = routing_;
  routing.bias = bias_.data();
  pass.backend().route(router_.apply(pass.scratch(), in), routing, chosen, weights);
  write_shared(pass, in, out);
  pass.backend().experts({gates_.weights(), ups_.weights(), downs_.weights(), activation_}, in,
                         chosen, weights, out.matrix);
}

// Leaves in `out` what the routed experts are then added to.
void Mixture::write_shared(const Pass& pass, Matrix in, Output out) const {
  if (shared_ && !shared_gate_) return shared_->forward(pass, in, out);
  Backend& backend = pass.backend();
  if (!out.accumulate) {
    OUTRIDER_ASSERT(out.matrix.stride == out.matrix.cols);
    backend.zero(out.matrix.data, sizeof(float) * out.matrix.rows * out.matrix.cols);
  }
  if (!shared_) return;
  const Matrix result = pass.take(in.cols);
  shared_->forward(pass, in, {result});
  backend.multiply(result, shared_gate_.apply(pass.scratch(), in), Gate::kSigmoid);
  backend.add(out.matrix, result, 1);
}

}  // namespace outrider
