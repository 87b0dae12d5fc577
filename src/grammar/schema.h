#pragma once

#include <cstdint>
#include <string_view>

#include "base/json_fwd.h"

namespace outrider {

// What becomes of a keyword that no grammar here can enforce.
enum class Unenforceable : std::uint8_t { kRefuse, kIgnore };

// A copy of `schema`, a part of `root`, that holds only what constrains a value, with all that it
// refers to under its own $defs. Throws an Error that names `field` if the schema is malformed,
// past the limits or refused.
Json self_contained_schema(const Json& root, const Json& schema, Unenforceable policy,
                           std::string_view field);

// Throws likewise for a regular expression.
void check_pattern(std::string_view pattern, std::string_view field);

}  // namespace outrider
