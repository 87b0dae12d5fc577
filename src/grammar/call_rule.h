#pragma once

#include <string_view>

#include "grammar/value_rules.h"
#include "parsers/markers.h"
#include "parsers/tools.h"

namespace outrider {

// One call to `tool` in `format`, whose markers are `markers`. The parsers read it back as
// arguments that fit the tool's schema. For Muse it is the body of a message.
Json call_rule(const Tool& tool, ToolFormat format, const Markers& markers, ValueRules& values,
               std::string_view field);

}  // namespace outrider
