#pragma once

#include <ctime>
#include <string>

#include "text/jinja/limits.h"
#include "text/jinja/syntax.h"

namespace outrider::jinja {

// Renders a parsed template in the sandbox that transformers sets up, within limits.h. `now` is for
// strftime_now. Throws an Error with the line at fault, or with the message of raise_exception.
PromptText render(const Node& root, const Dict& variables, std::time_t now,
                  double max_seconds = kMaxRenderSeconds);

}  // namespace outrider::jinja
