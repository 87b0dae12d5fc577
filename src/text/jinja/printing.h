#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace outrider::jinja {

// Python's str and repr. An undefined value prints as nothing. A number prints as markup, since
// templates number their control tokens.
PromptText to_text(const Value& value);
std::string to_repr(const Value& value);

// The options of Python's json.dumps, with the defaults of transformers' tojson.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

PromptText to_json(const Value& value, const JsonStyle& style = {});

// Python's `format % values` and format.format(...), for the fields that templates use.
PromptText percent_format(const PromptText& source, const Value& values);
PromptText brace_format(const PromptText& source, const Arguments& arguments);

}  // namespace outrider::jinja
