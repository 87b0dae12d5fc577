#include "request/openai_chat.h"

#include <utility>

namespace outrider {
namespace {

// The `function` or the `custom` of a tool, a call or a choice.
std::pair<ToolKind, Field> inside(const Field& holder) {
  constexpr std::string_view kTypes[] = {"function", "custom"};
  const std::string type = holder["type"].one_of(kTypes).value_or("function");
  return {type == "custom" ? ToolKind::kCustom : ToolKind::kFunction, holder[type]};
}

// A choice may repeat its tool's whole definition.
ToolName name_in(const Field& choice) {
  const Field inner = inside(choice).second;
  ToolName name{*inner["name"].required().string()};
  inner.whole();
  return name;
}

void define_tool(const Field& entry, ToolSet& tools) {
  const auto [kind, tool] = inside(entry);
  entry["defer_loading"].boolean();
  if (kind == ToolKind::kFunction) {
    return tools.define(read_function_tool(tool, tool["parameters"]), entry);
  }
  constexpr std::string_view kFormats[] = {"text", "grammar"};
  const Field grammar = tool["format"]["grammar"];
  if (tool["format"]["type"].one_of(kFormats) == "grammar") grammar.required();
  tools.define(read_custom_tool(tool, grammar), entry);
}

void read_choice(const Field& choice, ToolSet& tools) {
  if (!choice.is_object()) return tools.choose(read_choice_word(choice), choice);
  if (choice["type"].string() != "allowed_tools") return tools.choose(name_in(choice), choice);
  const Field allowed = choice["allowed_tools"].required();
  tools.allow_none();
  for (const Field& tool : allowed["tools"].required().items(kMaxShownTools)) {
    tools.allow(name_in(tool), tool);
  }
  tools.choose(read_choice_word(allowed["mode"]), choice);
}

// Copies messages for the encoder, which checks them, and respells what it does not know.
class MessageCopier {
 public:
  Json copy(const Field& field) {
    field.required().hand_on({"name", "reasoning", "reasoning_content", "tool_call_id"});
    Json message = *field.json();
    if (const Field content = field["content"]; content.is_list()) {
      for (const Field& part : content.items()) {
        if (part.is_object()) part.hand_on({"type", "text", "refusal", "thinking", "signature"});
      }
    }
    const auto role = field["role"].string();
    if (role == "assistant") copy_assistant(field, message);
    if (role == "function") {
      message.update({{"role", "tool"}, {"tool_call_id", legacy_id()}});
      if (!field["content"]) message["content"] = "";  // this role's may be null
    }
    return message;
  }

 private:
  void copy_assistant(const Field& field, Json& message) {
    const std::vector<Field> calls = field["tool_calls"].items();
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const auto [kind, call] = inside(calls[i]);
      if (kind == ToolKind::kFunction) {
        call.hand_on({"name", "arguments"});
      } else {
        message["tool_calls"][i] =
            function_call(*calls[i]["id"].required().string(), *call["name"].required().string(),
                          custom_arguments(*call["input"].required().string()));
      }
    }
    if (const Field call = field["function_call"]) {
      ++legacy_calls_;
      message["tool_calls"].push_back(function_call(legacy_id(), *call["name"].required().string(),
                                                    call["arguments"].string().value_or("")));
    }
    const std::string refusal = field["refusal"].string().value_or("");
    if (refusal.empty()) return;
    Json& content = message["content"];
    if (!content.is_array()) content = content.is_null() ? Json::array() : Json::array({content});
    content.push_back(refusal);
  }

  // Nine letters and digits, which is all that Mistral's encoding takes.
  std::string legacy_id() const { return fmt::format("call{:05}", legacy_calls_); }

  int legacy_calls_ = 0;
};

}  // namespace

ToolSet read_openai_tools(const Field& body) {
  ToolSet tools;
  for (const Field& entry : body["tools"].items(kMaxShownTools)) define_tool(entry, tools);
  for (const Field& function : body["functions"].items(kMaxShownTools)) {
    tools.define(read_function_tool(function, function["parameters"]), function);
  }
  tools.load_all();  // this API has no search that would load one later
  if (body["parallel_tool_calls"].boolean() == false || uses_legacy_functions(body)) {
    tools.forbid_parallel_calls();
  }
  const Field choice = body["tool_choice"];
  const Field legacy = body["function_call"];
  if (choice && legacy) legacy.refuse("cannot be combined with tool_choice");
  if (legacy.is_object()) {
    tools.choose(ToolName{*legacy["name"].required().string()}, legacy);
  } else if (choice || legacy) {
    read_choice(choice ? choice : legacy, tools);
  }
  return tools;
}

Chat read_openai_chat(const Field& body) {
  Chat chat{.source = body["messages"].required(), .is_translated = false};
  if (!chat.source.is_list() || chat.source.json()->empty()) {
    chat.source.expected("a list of messages");
  }
  chat.tools = read_openai_tools(body);
  MessageCopier copier;
  for (const Field& message : chat.source.items()) chat.messages.push_back(copier.copy(message));
  const Field last = chat.source.items().back();
  chat.continues = last["role"].string() == "assistant" && last["prefix"].boolean() == true;
  return chat;
}

bool uses_legacy_functions(const Field& body) {
  return !body["functions"].items().empty() && body["tools"].items().empty();
}

ToolChoice read_choice_word(const Field& word) {
  constexpr std::string_view kWords[] = {"none", "auto", "required"};
  const std::string given = *word.required().one_of(kWords);
  if (given == "none") return ToolChoice::kNone;
  return given == "auto" ? ToolChoice::kAuto : ToolChoice::kRequired;
}

}  // namespace outrider
