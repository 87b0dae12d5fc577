#pragma once

#include "text/jinja/syntax.h"

namespace outrider::chat {

enum class ContentFormat {
  kString,  // a message's content is one string
  kParts,   // it is a list of {type: "text", text}
};

// kParts if the template loops over a message's content, directly or in a macro. The choice
// changes how parts are joined, so it follows the same signs as vLLM's.
ContentFormat content_format_of(const jinja::Node& root);

}  // namespace outrider::chat
