#pragma once

#include <optional>

#include "cli/deployment.h"

namespace outrider {

struct ModelSizes {
  std::optional<TargetReport> target;  // these two are whole, however many ranks share them
  std::optional<DrafterReport> drafter;
  std::optional<ModelReport> per_rank;  // of both together; absent if they would not run
};

ModelSizes measure_model(const Deployment& deployment);

}  // namespace outrider
