#pragma once

#include <memory>
#include <vector>

#include "pairing/drafter.h"

namespace outrider {

// One predictor for each depth. Predictor d has one layer, bound in `layout` with the first
// position d + 1.
std::unique_ptr<Drafter> make_staggered_drafter(const Pairing& pairing, DrafterNeeds needs,
                                                StateLayout layout,
                                                std::vector<Predictor> predictors);

}  // namespace outrider
