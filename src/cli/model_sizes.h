#pragma once

#include <optional>

#include "cli/deployment.h"

namespace outrider {

struct ModelSizes {
  std::optional<TargetReport> target;  // these two are whole, however many ranks share them
  std::optional<DrafterReport> drafter;
  std::optional<ModelReport> per_rank;  // of both together; absent if they would not run
};

// `deployment` was planned from `options`.
ModelSizes measure_model(DeploymentOptions options, const Deployment& deployment);

}  // namespace outrider
