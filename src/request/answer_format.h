#pragma once

#include <optional>

#include "grammar/constraint_compiler.h"
#include "text/field.h"

namespace outrider {

// The shape that `body` demands of the answer, in the words of any API; empty if it is free.
std::optional<StructuredOutput> read_answer_format(const Field& body);

}  // namespace outrider
