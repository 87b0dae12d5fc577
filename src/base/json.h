#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace outrider {

constexpr int kMaxJsonDepth = 128;
constexpr int kMaxOrderedJsonKeys = 16384;  // in one object

// Parses JSON as Python writes and Windows saves it: a byte-order mark is skipped, NaN reads as
// null and Infinity as the largest double. Throws an Error that names `origin` and the line.
Json parse_json(std::string_view text, std::string_view origin);
SortedJson parse_sorted_json(std::string_view text, std::string_view origin);

// Compact text, with invalid UTF-8 replaced.
std::string dump_json(const Json& value);

}  // namespace outrider
