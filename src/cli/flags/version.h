#pragma once

#include <string>

namespace outrider {

// What --version prints: the release, then the kernel sets and GPUs that this machine can run.
std::string describe_version();

}  // namespace outrider
