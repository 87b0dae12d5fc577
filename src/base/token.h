#pragma once

#include <cstdint>

namespace outrider {

using Token = std::int32_t;

}  // namespace outrider
