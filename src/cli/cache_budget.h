#pragma once

#include <string>

#include "cli/deployment.h"

namespace outrider {

// Such as "4.0 GiB (up to 21845 tokens) on each rank". The deployment has a target.
std::string cache_budget_text(const Deployment& deployment);

}  // namespace outrider
