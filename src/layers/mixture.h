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
  using Bank = std::vector<MatrixHandle>;  // the same matrix of every routed expert

  struct Lists {
    std::vector<const Weight*> gates;
    std::vector<const Weight*> ups;
    std::vector<const Weight*> downs;
    bool has_shared = false;
  };

  void bind_experts(const Binder& binder, const MixtureSettings& settings);
  const Lists& lists() const;
  bool is_shared_like_the_others() const;
  bool is_shared_divided_alike() const;
  ExpertChoice score(const Pass& pass, Matrix in) const;
  void write_shared(const Pass& pass, Matrix in, Matrix logits, Destination term) const;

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
  mutable std::optional<Lists> lists_;  // made at first use, when the weights are loaded
};

}  // namespace outrider
