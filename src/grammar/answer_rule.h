#pragma once

#include "grammar/builder.h"
#include "grammar/constraint_compiler.h"
#include "grammar/xgrammar_reader.h"

namespace outrider::grammar {

// The rule for the shape that a request gave its answer. Throws an Error that names its field.
const Rule* answer_rule(const StructuredOutput& answer, const XgrammarReader& reader,
                        Builder& builder);

}  // namespace outrider::grammar
