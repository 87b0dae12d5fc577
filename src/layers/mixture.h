#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "layers/mlp.h"

namespace outrider {

struct ExpertCounts {
  int total;
  int chosen;  // for each token
};

struct MixtureSettings {
  MlpSettings expert;
  ExpertCounts counts;
  Routing routing;
  std::string_view routing_bias;  // its tensor, if there is one
  bool stacks_apart = false;      // the family stores a stack of gates, one of ups and one of downs
};

// A mixture of experts with the router `gate`. The experts are numbered (experts.N.gate_proj) or
// stacked (experts.gate_up_proj), as the tensors of this layer say. Ranks divide the width of every
// expert, so that they have equal work whichever are chosen.
class Mixture final : public Sublayer {
 public:
  // Every token also passes the shared expert, scaled by the sigmoid of `shared_gate` if given.
  Mixture(const Binder& binder, const MixtureSettings& settings, std::optional<Mlp> shared = {},
          Linear shared_gate = {});

  void forward(const Pass& pass, Matrix in, Destination out) const override;

 private:
  // The same matrix of every expert.
  class Bank {
   public:
    void add(MatrixHandle matrix) { matrices_.push_back(matrix); }
    std::span<const Weight* const> weights() const;

   private:
    std::vector<MatrixHandle> matrices_;
    mutable std::vector<const Weight*> weights_;  // listed at first use, when they are loaded
  };

  void bind_experts(const Binder& binder, const MixtureSettings& settings);
  // Both give this rank's term.
  void write_shared(const Pass& pass, Matrix in, Destination out) const;
  void add_routed(const Pass& pass, Matrix in, Destination out) const;

  Share share_;  // of the routed experts
  Linear router_;
  FloatsHandle bias_;
  Routing routing_;
  int chosen_;
  Activation activation_;
  Bank gates_;
  Bank ups_;
  Bank downs_;
  std::optional<Mlp> shared_;
  Linear shared_gate_;
};

}  // namespace outrider
