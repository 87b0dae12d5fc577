#pragma once

#include <string_view>

#include "grammar/regex/patterns.h"
#include "grammar/schema/text_set.h"

namespace outrider::grammar {

// The strings of a schema's `format`. One that is not known here is an annotation, as JSON Schema
// says, and allows any string.
TextSet strings_of_format(std::string_view format, Patterns& patterns);

}  // namespace outrider::grammar
