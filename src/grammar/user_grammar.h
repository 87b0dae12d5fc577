#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace outrider {

// The rule for a grammar that a request wrote in EBNF or Lark. Throws an Error that names `field`
// if it is past the limits, beyond which xgrammar would run out of stack, memory or time.
Json user_grammar(const std::string& source, std::string_view field);

}  // namespace outrider
