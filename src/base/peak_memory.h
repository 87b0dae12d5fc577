#pragma once

#include <cstdint>

namespace outrider {

// The most that this process has had resident.
std::uint64_t peak_memory_bytes();

}  // namespace outrider
