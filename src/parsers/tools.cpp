#include "parsers/tools.h"

#include <algorithm>
#include <cstddef>

#include "base/json.h"
#include "text/field.h"
#include "text/utf8.h"

namespace outrider {
namespace {

constexpr std::size_t kMaxTools = 1024;
constexpr std::size_t kMaxNameBytes = 256;

std::string read_name(const Field& function) {
  return *function["name"].required().short_string(kMaxNameBytes);
}

Tool read_tool(const Field& entry) {
  const Field function = function_of(entry);
  Tool tool{.name = read_name(function), .strict = function["strict"].boolean().value_or(false)};
  tool.field = function["parameters"].path();
  if (const Field parameters = function["parameters"]) {
    if (!parameters.is_object()) parameters.expected("a JSON schema object");
    tool.parameters = std::make_shared<const Json>(*parameters.json());
  }
  return tool;
}

void read_choice(const Field& choice, ToolUse& use) {
  if (choice.is_object()) {
    use.choice = ToolChoice::kNamed;
    use.name = read_name(function_of(choice));
    if (!use.find(use.name))
      choice.refuse(fmt::format("'{}' is not in tools", utf8::excerpt(use.name)));
  } else if (*choice.json() == "none") {
    use.choice = ToolChoice::kNone;
  } else if (*choice.json() == "required") {
    if (use.tools.empty()) choice.refuse(R"("required" needs at least one entry in tools)");
    use.choice = ToolChoice::kRequired;
  } else if (*choice.json() != "auto") {
    choice.expected(R"("none", "auto", "required" or an object that names a function)");
  }
}

}  // namespace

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

ToolUse read_tool_use(const Json& request) {
  const Field body(request);
  ToolUse use{.parallel = body["parallel_tool_calls"].boolean().value_or(true)};
  for (const Field& entry : body["tools"].items(kMaxTools)) use.tools.push_back(read_tool(entry));
  if (!use.tools.empty()) use.choice = ToolChoice::kAuto;
  if (const Field choice = body["tool_choice"]) read_choice(choice, use);
  return use;
}

}  // namespace outrider
