#pragma once

#include <string_view>

namespace outrider {

// The fixed parts of a tool call, for prompts whose template has no way to write one.
struct CallSpelling {
  std::string_view before_name = R"({"name": ")";
  std::string_view before_arguments = R"(", "parameters": )";
  std::string_view after_arguments = "}";

  // Around each argument. If these are empty, the arguments are one JSON object.
  std::string_view before_key;
  std::string_view before_value;
  std::string_view after_value;
};

}  // namespace outrider
