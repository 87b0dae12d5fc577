#pragma once

#include <span>
#include <vector>

#include "engine/job.h"
#include "ops/backend.h"

namespace outrider {

// The raw model's logprob of each query's token, with that many of the likeliest alternatives.
std::vector<PositionLogprobs> logprobs_of(Backend& backend, std::span<const LogitQuery> queries,
                                          int alternatives);

}  // namespace outrider
