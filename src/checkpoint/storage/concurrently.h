#pragma once

#include <cstddef>

#include "base/function_ref.h"

namespace outrider {

// Runs job(0) to job(count - 1), `width` at a time, for work that mostly waits on a disk or a
// server. After an exception no further job starts, and the first is thrown again.
void run_concurrently(std::size_t count, std::size_t width, FunctionRef<void(std::size_t)> job);

}  // namespace outrider
