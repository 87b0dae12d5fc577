#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outrider {

// A count or size as vLLM reads it: 8192, 1k (1000), 1K (1024), 1.5m, 4G; also 4GiB and 4GB.
std::optional<std::int64_t> parse_quantity(std::string_view text);

// Such as "1 error" or "4 errors".
std::string counted(std::int64_t count, std::string_view noun);

}  // namespace outrider
