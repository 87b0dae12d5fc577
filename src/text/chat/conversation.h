#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat_encoder.h"
#include "text/jinja/value.h"

namespace outrider::chat {

struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  jinja::Value arguments;  // parsed; the text itself if that is not JSON; {} if there is none
};

struct Message {
  std::string role;
  std::vector<PromptText> parts;  // of the content; none if that is null
  std::optional<std::string> reasoning;
  std::vector<ToolCall> tool_calls;
  std::optional<std::string> tool_call_id;
  std::optional<std::string> name;
};

// What the request leaves out is none.
struct Tool {
  std::string name;
  jinja::Value description;
  jinja::Value parameters;
  jinja::Value strict;
};

// A chat request that has been checked: what both kinds of encoder start from.
struct Conversation {
  std::vector<Message> messages;  // not empty
  std::vector<Tool> tools;
  jinja::Value documents;  // a list, or none
  jinja::Dict kwargs;      // the defaults, then the request's, then what its reasoning_effort sets
};

// One of OpenAI's five.
bool is_standard_role(std::string_view role);

// Throws an Error that names the field at fault.
Conversation read_conversation(const Json& messages, const ChatOptions& options,
                               const jinja::Dict& default_kwargs);

// The parts that are not empty, with `separator` between them.
PromptText join_parts(std::span<const PromptText> parts, std::string_view separator);

// The call's arguments as an object. Any others are kept as text under one key, so that the model
// can see its mistake.
jinja::Value arguments_object(const ToolCall& call);

// {type, function: {name, description, parameters}}, then `strict` if it was given.
jinja::Value tool_value(const Tool& tool);

}  // namespace outrider::chat
