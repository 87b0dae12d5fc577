#include "parsers/tools.h"

#include <algorithm>

namespace outrider {

const Tool* ToolUse::find(std::string_view tool_name) const {
  const auto found = std::find_if(tools.begin(), tools.end(),
                                  [&](const Tool& tool) { return tool.name == tool_name; });
  return found == tools.end() ? nullptr : &*found;
}

ToolFormat ToolUse::wire_format(ToolFormat model_format) const {
  if (tools.empty() || choice == ToolChoice::kNone) return ToolFormat::kNone;
  return model_format == ToolFormat::kNone && demands_call() ? ToolFormat::kLlamaJson
                                                             : model_format;
}

}  // namespace outrider
