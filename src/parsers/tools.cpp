#include "parsers/tools.h"

#include <algorithm>
#include <cstddef>

#include "base/error.h"
#include "parsers/json_text.h"
#include "text/utf8.h"

namespace outrider {
namespace {

constexpr std::size_t kMaxTools = 1024;
constexpr std::size_t kMaxNameBytes = 256;

bool read_flag(const Json& object, std::string_view key, bool absent, std::string_view field) {
  const Json* value = member(object, key);
  if (!value) return absent;
  if (!value->is_boolean()) fail("{}: expected true or false, found {}", field, value->type_name());
  return value->get<bool>();
}

// `holder` is {"type": "function", "function": {"name": ...}}.
const Json& read_function(const Json& holder, std::string_view field) {
  const Json* type = member(holder, "type");
  if (type && *type != "function") fail("{}.type: only \"function\" is supported", field);
  const Json* function = member(holder, "function");
  const Json* name = function ? member(*function, "name") : nullptr;
  if (!name || !name->is_string() || text_of(*name).empty() ||
      text_of(*name).size() > kMaxNameBytes) {
    fail("{}.function.name: expected a string of 1 to {} bytes", field, kMaxNameBytes);
  }
  return *function;
}

Tool read_tool(const Json& entry, const std::string& field) {
  const Json& function = read_function(entry, field);
  Tool tool{.name = text_of(function.at("name")),
            .strict = read_flag(function, "strict", false, field + ".function.strict")};
  if (const Json* parameters = member(function, "parameters")) {
    if (!parameters->is_object()) {
      fail("{}.function.parameters: expected a JSON schema object, found {}", field,
           parameters->type_name());
    }
    tool.parameters = std::make_shared<const Json>(*parameters);
  }
  return tool;
}

void read_choice(const Json& choice, ToolUse& use) {
  if (choice.is_object()) {
    use.choice = ToolChoice::kNamed;
    use.name = text_of(read_function(choice, "tool_choice").at("name"));
    if (!use.find(use.name)) fail("tool_choice: '{}' is not in tools", utf8::excerpt(use.name));
  } else if (choice == "none") {
    use.choice = ToolChoice::kNone;
  } else if (choice == "required") {
    if (use.tools.empty()) fail("tool_choice: \"required\" needs at least one entry in tools");
    use.choice = ToolChoice::kRequired;
  } else if (choice != "auto") {
    fail(R"(tool_choice: expected "none", "auto", "required" or an object that names a function)");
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
  ToolUse use;
  if (const Json* tools = member(request, "tools")) {
    if (!tools->is_array()) fail("tools: expected a list, found {}", tools->type_name());
    if (tools->size() > kMaxTools) {
      fail("tools: expected at most {}, found {}", kMaxTools, tools->size());
    }
    for (const Json& entry : *tools) {
      use.tools.push_back(read_tool(entry, fmt::format("tools[{}]", use.tools.size())));
    }
  }
  if (!use.tools.empty()) use.choice = ToolChoice::kAuto;
  if (const Json* choice = member(request, "tool_choice")) read_choice(*choice, use);
  use.parallel = read_flag(request, "parallel_tool_calls", true, "parallel_tool_calls");
  return use;
}

}  // namespace outrider
