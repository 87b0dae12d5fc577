#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace outrider {

constexpr int kMaxJsonDepth = 128;
constexpr int kMaxOrderedJsonKeys = 16384;  // in one object

// Parses JSON as Python and JavaScript write it and Windows saves it. A byte-order mark is skipped,
// and half a surrogate pair reads as U+FFFD. Infinity is an infinite number, NaN is a literal (see
// below), and an integer past 64 bits is rounded. Throws an Error that names `origin` and the line.
Json parse_json(std::string_view text, std::string_view origin);
SortedJson parse_sorted_json(std::string_view text, std::string_view origin);

// As parse_json, but an integer past 64 bits is a literal, and so keeps its digits.
Json parse_exact_json(std::string_view text, std::string_view origin);

// A literal is a value that is kept as it was spelt. It is neither a number nor null, so a reader
// that does not expect one refuses it as it would any wrong type.
Json json_literal(std::string_view spelling);
bool is_nan(const Json& value);
std::optional<std::string> long_integer(const Json& value);  // its sign and digits

// Any number, with a long integer rounded. Never NaN.
std::optional<double> number_of(const Json& value);

// Compact text, with invalid UTF-8 replaced and literals as they were spelt. JSON has no infinity,
// so the largest double stands for it.
std::string dump_json(const Json& value);

// The same, but with Infinity as Python writes it: for messages, and for parse_json to read again.
std::string spell_json(const Json& value);

}  // namespace outrider
