#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace outrider {

// The model sees every kind as a function.
enum class ToolKind : std::uint8_t {
  kFunction,
  kCustom,  // takes free text, as the function's one argument
  kSearch,  // asks the client for more tools
};

// A tool as its client knows it.
struct ToolName {
  std::string name;
  std::string group;  // its namespace, or empty
  ToolKind kind = ToolKind::kFunction;

  // The name that the model sees and calls.
  std::string flat() const;

  bool operator==(const ToolName&) const = default;
};

// By flat name.
using ToolNames = std::map<std::string, ToolName, std::less<>>;

// A name that is not in `names` is a plain function's.
ToolName tool_called(const ToolNames& names, const std::string& flat);

// A custom tool's text as the JSON arguments of its function, and back. Arguments that were cut
// off give the text so far, and those of another shape give themselves.
std::string custom_arguments(std::string_view input);
std::string custom_input(const std::string& arguments);

}  // namespace outrider
