#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/json_rules.h"
#include "parsers/format.h"

namespace outrider::grammar {

// How a format frames each argument, whose value is bare: a string has no quotes, and anything
// else is JSON.
struct BareSyntax {
  ToolFormat format;  // whose parser reads it back
  std::string before_key;
  std::string after_key;
  const Rule* before_value;
  const Rule* after_value;
  std::vector<std::string> closers;  // texts that would end a value
};

// The arguments of one call, in spellings that the parser reads back as values that fit `schema`.
// Throws as JsonRules does, and if a key or a constant has no such spelling.
const Rule* bare_arguments(const Json& schema, JsonOptions options, const BareSyntax& syntax,
                           Builder& builder);

}  // namespace outrider::grammar
