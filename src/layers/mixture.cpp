#include "layers/mixture.h"

#include "base/error.h"
#include "layers/sharing.h"

namespace outrider {
namespace {

// What an op that can only add is to add to.
Matrix base_of(Backend& backend, Destination out) {
  if (!out.accumulate) {
    OUTRIDER_ASSERT(out.matrix.stride == out.matrix.cols);
    backend.zero(out.matrix.data, sizeof(float) * out.matrix.rows * out.matrix.cols);
  }
  return out.matrix;
}

}  // namespace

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
  if (settings.counts.total == kUnknownSize) {
    binder.skip("experts");  // they would only repeat the config's fault
  } else {
    bind_experts(binder, settings);
  }
}

void Mixture::bind_experts(const Binder& binder, const MixtureSettings& settings) {
  const MlpNames& names = settings.expert.names;
  const int count = settings.counts.total;
  const int width = settings.expert.width;
  const int inner = settings.expert.inner;
  const double read_share = static_cast<double>(chosen_) / count;
  const Extent extent{inner, settings.expert.inner_key, "channels of an expert"};
  const auto stack = [&](std::string_view name, int rows, int cols, bool bare) -> ModuleRequest {
    return {std::string(name), rows, cols, count, bare, fmt::format("for {} experts", count)};
  };
  const auto add = [&](Bank& bank, const StoredModule& module, int index = 0, int first_row = 0) {
    const Slice widening{index, inner, {first_row}, false, {.rows = share_}};
    const Slice narrowing{.index = index, .cut = {.cols = share_}};
    bank.add(binder.take(module, Use::kLayer, &bank == &downs_ ? narrowing : widening, read_share));
  };
  const auto unstack = [&](Bank& bank, const StoredModule& module, int first_row = 0) {
    for (int e = 0; e < count; ++e) add(bank, module, e, first_row);
  };

  constexpr std::string_view kFused = "experts.gate_up_proj";
  const bool numbered = binder.stores("experts.0");
  if (!numbered &&
      (binder.stores(kFused) || binder.lists(kFused) || binder.stores("experts.down_proj"))) {
    const ModuleRequest downs = stack("experts.down_proj", width, inner, true);
    share_ = binder.divide({extent}, {downs});
    const StoredModule fused = binder.module(stack(kFused, 2 * inner, width, true));
    unstack(gates_, fused);
    unstack(ups_, fused, inner);
    unstack(downs_, binder.module(downs));
  } else if (!numbered && settings.stacks_apart) {
    const ModuleRequest downs = stack(names.down, width, inner, false);
    share_ = binder.divide({extent}, {downs});
    unstack(gates_, binder.module(stack(names.gate, inner, width, false)));
    unstack(ups_, binder.module(stack(names.up, inner, width, false)));
    unstack(downs_, binder.module(downs));
  } else {
    const auto name = [](int e, std::string_view part) {
      return fmt::format("experts.{}.{}", e, part);
    };
    std::vector<ModuleRequest> downs;
    for (int e = 0; e < count; ++e) downs.push_back({name(e, names.down), width, inner});
    share_ = binder.divide({extent}, downs);
    for (int e = 0; e < count; ++e) {
      add(gates_, binder.module({name(e, names.gate), inner, width}));
      add(ups_, binder.module({name(e, names.up), inner, width}));
      add(downs_, binder.module(downs[e]));
    }
  }
}

std::span<const Weight* const> Mixture::Bank::weights() const {
  if (weights_.empty()) {
    for (const MatrixHandle matrix : matrices_) weights_.push_back(&matrix.weight());
  }
  return weights_;
}

void Mixture::forward(const Pass& pass, Matrix in, Destination out) const {
  // Blocks may let the ranks divide only one of the two kinds. Otherwise one sum serves both.
  const bool apart = shared_ && shared_->share().is_whole() != share_.is_whole();
  if (apart) {
    sum_over_ranks(pass.scratch(), shared_->share(), out,
                   [&](Destination term) { write_shared(pass, in, term); });
    out.accumulate = true;
  }
  sum_over_ranks(pass.scratch(), share_, out, [&](Destination term) {
    if (shared_ && !apart) {
      write_shared(pass, in, term);
      term.accumulate = true;
    }
    add_routed(pass, in, term);
  });
}

void Mixture::write_shared(const Pass& pass, Matrix in, Destination out) const {
  if (!shared_gate_) return shared_->write_term(pass, in, out);
  Backend& backend = pass.backend();
  const Matrix result = pass.take(in.cols);
  shared_->write_term(pass, in, {result});
  backend.multiply(result, shared_gate_.apply(pass.scratch(), in), Gate::kSigmoid);
  backend.add(base_of(backend, out), result, 1);
}

void Mixture::add_routed(const Pass& pass, Matrix in, Destination out) const {
  Backend& backend = pass.backend();
  const Indices chosen = pass.scratch().take<std::int32_t>(in.rows, chosen_);
  const Matrix weights = pass.take(chosen_);
  Routing routing = routing_;
  routing.bias = bias_.data();
  backend.route(router_.apply(pass.scratch(), in), routing, chosen, weights);
  backend.experts({gates_.weights(), ups_.weights(), downs_.weights(), activation_}, in, chosen,
                  weights, base_of(backend, out));
}

}  // namespace outrider
