#pragma once

#include <string_view>

#include "grammar/match/rules.h"

namespace outrider::grammar {

// Every spelling that the rules for schemas allow of the value that they wrote as `json`.
const Rule* same_value(std::string_view json, Rules& rules);

}  // namespace outrider::grammar
