#pragma once

#include <memory>

#include "ops/backend.h"

namespace outrider {

// The slow, obvious version of every op, which every kernel is tested against. It sums in double
// precision on one thread, ignores Quantization, and rounds only what a cache's type says to.
std::unique_ptr<Backend> make_reference_backend(Precision precision);

}  // namespace outrider
