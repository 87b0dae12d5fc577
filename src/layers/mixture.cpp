#include "layers/mixture.h"

#include <fmt/core.h>

#include "layers/sharing.h"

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
    bank.push_back(
        binder.take(module, Use::kLayer, &bank == &downs_ ? narrowing : widening, read_share));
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

const Mixture::Lists& Mixture::lists() const {
  if (lists_) return *lists_;
  Lists lists{.has_shared = shared_ && is_shared_like_the_others()};
  for (std::size_t e = 0; e < gates_.size(); ++e) {
    lists.gates.push_back(&gates_[e].weight());
    lists.ups.push_back(&ups_[e].weight());
    lists.downs.push_back(&downs_[e].weight());
  }
  if (lists.has_shared) {
    lists.gates.push_back(&shared_->gate().weight());
    lists.ups.push_back(&shared_->up().weight());
    lists.downs.push_back(&shared_->down().weight());
  }
  return lists_.emplace(std::move(lists));
}

// Then it runs as one more of them. In a format of its own, which its size gives away, it would
// share no launch of a GPU with them, and a dense product spreads a lone matrix better.
bool Mixture::is_shared_like_the_others() const {
  const auto alike = [](const Linear& own, const Bank& bank) {
    const Weight& other = bank.front().weight();
    return !own.biased() && own.rows() == other.rows() && own.cols() == other.cols() &&
           own.weight().bytes() == other.bytes();
  };
  const Activation& activation = shared_->activation();
  return is_shared_divided_alike() && alike(shared_->gate(), gates_) &&
         alike(shared_->up(), ups_) && alike(shared_->down(), downs_) &&
         activation.limit == activation_.limit &&
         activation.clamp_after_silu == activation_.clamp_after_silu;
}

// Blocks may let the ranks divide only one of the two kinds. Otherwise one sum serves both.
bool Mixture::is_shared_divided_alike() const {
  return shared_->share().is_whole() == share_.is_whole();
}

void Mixture::forward(const Pass& pass, Matrix in, Destination out) const {
  const Lists& listed = lists();
  const ExpertChoice choice = score(pass, in);
  const bool apart = shared_ && !is_shared_divided_alike();
  if (apart) {
    sum_over_ranks(pass.scratch(), shared_->share(), out,
                   [&](Destination term) { write_shared(pass, in, choice.shared_logits, term); });
    out.accumulate = true;
  }
  sum_over_ranks(pass.scratch(), share_, out, [&](Destination term) {
    if (shared_ && !apart && !choice.shared) {
      write_shared(pass, in, choice.shared_logits, term);
      term.accumulate = true;
    }
    pass.backend().experts({listed.gates, listed.ups, listed.downs, activation_}, choice, in,
                           term.matrix, term.accumulate);
  });
}

ExpertChoice Mixture::score(const Pass& pass, Matrix in) const {
  ExpertChoice choice{pass.take(router_.rows()), chosen_, routing_, lists().has_shared};
  choice.routing.bias = bias_.data();
  if (shared_gate_) {
    choice.shared_logits = pass.take(1);
    project(pass.backend(), {router_.projection(in, {choice.logits}),
                             shared_gate_.projection(in, {choice.shared_logits})});
  } else {
    router_.apply(pass.backend(), in, {choice.logits});
  }
  return choice;
}

void Mixture::write_shared(const Pass& pass, Matrix in, Matrix logits, Destination term) const {
  if (!shared_gate_) return shared_->write_term(pass, in, term);
  const Matrix result = term.accumulate ? pass.take(in.cols) : term.matrix;
  shared_->write_term(pass, in, {result});
  pass.backend().multiply(result, logits, Gate::kSigmoid);
  if (term.accumulate) pass.backend().add(term.matrix, result, 1);
}

}  // namespace outrider
