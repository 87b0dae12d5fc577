#pragma once

#include <string>

#include "grammar/constraint_compiler.h"
#include "parsers/markers.h"

namespace outrider {

// What a model may write from the end of its prompt on: free reasoning, then the answer or calls.
struct Turn {
  const ConstraintRequest& request;
  OutputFormat format;  // its tool format is the request's wire format
  Section first;

  bool needs_grammar() const;
  // The field to blame for a fault of the grammar as a whole.
  std::string field() const;
  // Equal for two turns only if their grammars are.
  std::string cache_key() const;
  std::string structural_tag(const Tokenizer& tokenizer) const;
};

}  // namespace outrider
