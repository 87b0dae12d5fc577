#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace outrider::jinja {

// Python's str and repr. An undefined value prints as nothing.
std::string to_text(const Value& value);
std::string to_repr(const Value& value);

// The options of Python's json.dumps, with the defaults of transformers' tojson.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

std::string to_json(const Value& value, const JsonStyle& style = {});

// Python's `format % values` and format.format(...), for the fields that templates use.
std::string percent_format(std::string_view format, const Value& values);
std::string brace_format(std::string_view format, const Arguments& arguments);

}  // namespace outrider::jinja
