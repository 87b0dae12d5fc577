#include "text/chat/conversation.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/utf8.h"

namespace outrider::chat {
namespace {

using jinja::Dict;
using jinja::Value;

// A part of the request, which may be absent, and its path for errors.
class Field {
 public:
  Field(const Json* json, std::string path)
      : json_(json && !json->is_null() ? json : nullptr), path_(std::move(path)) {}

  explicit operator bool() const { return json_ != nullptr; }
  const std::string& path() const { return path_; }
  bool is_string() const { return json_ && json_->is_string(); }

  Field operator[](const char* key) const {
    require(json_ && json_->is_object(), "an object");
    const auto member = json_->find(key);
    return {member == json_->end() ? nullptr : &*member, path_ + "." + key};
  }

  // None if the field is absent.
  std::vector<Field> items(std::string_view expected = "a list") const {
    std::vector<Field> fields;
    if (!json_) return fields;
    require(json_->is_array(), expected);
    for (const Json& item : *json_)
      fields.emplace_back(&item, fmt::format("{}[{}]", path_, fields.size()));
    return fields;
  }

  std::string text() const {
    require(is_string(), "a string");
    return value().string();
  }
  std::optional<std::string> optional_text() const {
    return json_ ? std::optional(text()) : std::nullopt;
  }

  Value value() const { return json_ ? Value::from_json(*json_) : nullptr; }
  Value optional_object() const {
    require(!json_ || json_->is_object(), "an object");
    return value();
  }

 private:
  void require(bool condition, std::string_view expected) const {
    if (condition) return;
    if (!json_) fail("{} is missing; it must be {}", path_, expected);
    fail("{} must be {}, not a JSON {}", path_, expected, json_->type_name());
  }

  const Json* json_;
  std::string path_;
};

// The `function` of a tool or a call.
Field function_of(const Field& owner) {
  if (const std::string type = owner["type"].optional_text().value_or("function");
      type != "function") {
    fail(R"({}.type is "{}", but only "function" is supported)", owner.path(), utf8::excerpt(type));
  }
  return owner["function"];
}

Value read_arguments(const Field& field) {
  if (!field.is_string()) return field ? field.value() : Dict();
  const std::string text = field.text();
  if (text.empty()) return Dict();
  try {
    return Value::from_json(parse_json(text, field.path()));
  } catch (const Error&) {
    return text;  // a model wrote this, and the conversation must be able to go on
  }
}

void read_part(const Field& part, Message& message) {
  if (part.is_string()) return message.parts.push_back(part.text());
  const std::string type = part["text"] && !part["type"] ? "text" : part["type"].text();
  if (type == "text" || type == "input_text" || type == "output_text") {
    message.parts.push_back(part["text"].text());
  } else if (type == "refusal") {
    message.parts.push_back(part["refusal"].text());
  } else if (type == "thinking" && message.role == "assistant") {
    message.reasoning = message.reasoning.value_or("") + part["thinking"].text();
  } else {
    fail(R"({} has type "{}", but only text is supported; remove images, audio, video and files)",
         part.path(), utf8::excerpt(type));
  }
}

Message read_message(const Field& field) {
  Message message{.role = field["role"].text(), .name = field["name"].optional_text()};
  if (message.role == "assistant") {
    message.reasoning =
        field[field["reasoning"] ? "reasoning" : "reasoning_content"].optional_text();
    for (const Field& call : field["tool_calls"].items()) {
      const Field function = function_of(call);
      message.tool_calls.push_back({call["id"].optional_text(), function["name"].text(),
                                    read_arguments(function["arguments"])});
    }
  } else if (message.role == "tool") {
    message.tool_call_id = field["tool_call_id"].optional_text();
  }
  const Field content = field["content"];
  for (const Field& part :
       content.is_string() ? std::vector{content} : content.items("a string or a list of parts")) {
    read_part(part, message);
  }
  return message;
}

Tool read_tool(const Field& field) {
  const Field function = function_of(field);
  const Field description = function["description"];
  return {function["name"].text(), description ? Value(description.text()) : nullptr,
          function["parameters"].optional_object(), function["strict"].value()};
}

Dict read_kwargs(const ChatOptions& options, Dict kwargs) {
  const Value field = Field(options.template_kwargs, "chat_template_kwargs").optional_object();
  Dict given = field.is_none() ? Dict() : field.dict();
  std::erase_if(given, [](const auto& entry) { return entry.second.is_none(); });
  for (const auto& [name, value] : given) assign(kwargs, name, value);
  if (options.reasoning_effort) {
    assign(kwargs, "reasoning_effort", utf8::repaired(*options.reasoning_effort));
    if (!find_named(given, "enable_thinking")) {
      assign(kwargs, "enable_thinking", *options.reasoning_effort != "none");
    }
  }
  return kwargs;
}

}  // namespace

Conversation read_conversation(const Json& messages, const ChatOptions& options,
                               const Dict& default_kwargs) {
  if (options.continue_final_message && options.add_generation_prompt) {
    fail("continue_final_message needs add_generation_prompt to be false");
  }
  Conversation conversation{.kwargs = read_kwargs(options, default_kwargs)};
  for (const Field& message : Field(&messages, "messages").items()) {
    conversation.messages.push_back(read_message(message));
  }
  if (conversation.messages.empty()) fail("messages must hold at least one message");
  for (const Field& tool : Field(options.tools, "tools").items())
    conversation.tools.push_back(read_tool(tool));
  jinja::List documents;
  for (const Field& document : Field(options.documents, "documents").items()) {
    documents.push_back(document.optional_object());
  }
  conversation.documents = documents.empty() ? nullptr : Value(std::move(documents));
  return conversation;
}

std::string join_parts(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty() && !part.empty()) text += separator;
    text += part;
  }
  return text;
}

Value tool_value(const Tool& tool) {
  Dict function = {
      {"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
  if (!tool.strict.is_absent()) function.emplace_back("strict", tool.strict);
  return Dict{{"type", "function"}, {"function", function}};
}

}  // namespace outrider::chat
