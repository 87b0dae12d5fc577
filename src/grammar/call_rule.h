#pragma once

#include <string>

#include "grammar/bare_arguments.h"
#include "parsers/markers.h"
#include "parsers/tools.h"

namespace outrider::grammar {

// Calls in one model's format. The parsers read them back as arguments that fit a tool's schema.
// For Muse a call is the body of a message.
class CallRules {
 public:
  // Tools that are not strict spend the budget of `lenient`, so that they can have nothing refused.
  CallRules(ToolFormat format, const Markers& markers, Builder& strict, Builder& lenient);

  // Throws an Error that names the tool's field, if the tool is strict.
  Rules::Case call(const Tool& tool);

 private:
  std::string spelled(Mark mark) const;
  BareSyntax bare_syntax() const;
  const Rule* arguments(const Tool& tool);
  const Rule* arguments(const Json& schema, const JsonOptions& options, Builder& builder) const;

  ToolFormat format_;
  const Markers& markers_;
  Builder& strict_;
  Builder& lenient_;
  BareSyntax bare_;
  const Rule* any_arguments_;
};

}  // namespace outrider::grammar
