#pragma once

#include <string>

#include "grammar/builder.h"
#include "grammar/constraint_compiler.h"
#include "grammar/xgrammar_reader.h"
#include "parsers/markers.h"

namespace outrider::grammar {

// What a model may write from the end of its prompt on: free reasoning, then the answer or calls.
struct Turn {
  const ConstraintRequest& request;
  OutputFormat format;  // its tool format is the request's wire format
  Section first;

  bool needs_grammar() const;
  // Equal for two turns only if their grammars, their errors and their salts are.
  std::string cache_key() const;
  // Tools that are not strict spend the budget of `lenient`.
  const Rule* rule(const XgrammarReader& reader, Builder& strict, Builder& lenient) const;
};

}  // namespace outrider::grammar
