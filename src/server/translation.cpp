#include "server/translation.h"

#include <algorithm>

#include "base/json.h"
#include "request/request.h"

namespace outrider {

Json chat_with_common_fields(const Field& body) {
  constexpr const char* kCommon[] = {"stream",
                                     "temperature",
                                     "top_p",
                                     "top_k",
                                     "min_p",
                                     "seed",
                                     "presence_penalty",
                                     "frequency_penalty",
                                     "repetition_penalty",
                                     "logit_bias",
                                     "allowed_token_ids",
                                     "bad_words",
                                     "stop",
                                     "stop_token_ids",
                                     "ignore_eos",
                                     "min_tokens",
                                     "include_stop_str_in_output",
                                     "skip_special_tokens",
                                     "structured_outputs",
                                     "thinking_token_budget",
                                     "chat_template",
                                     "chat_template_kwargs",
                                     "cache_salt",
                                     "priority",
                                     "parallel_tool_calls",
                                     "num_speculative_tokens"};
  Json chat = Json::object();
  for (const char* key : kCommon) {
    if (const Field field = body[key]) chat[key] = *field.json();
  }
  return chat;
}

void set_nearest_effort(Json& chat, const ServedModel& model, std::string_view wanted) {
  const ChatEncoder& encoder = model.chat_encoder_for("messages");
  const std::span efforts(kReasoningEfforts);
  const auto rank = std::find(efforts.begin(), efforts.end(), wanted) - efforts.begin();
  for (int distance = 0; distance < std::ssize(efforts); ++distance) {
    for (const auto other : {rank + distance, rank - distance}) {
      if (other >= 0 && other < std::ssize(efforts) &&
          encoder.accepts_reasoning_effort(efforts[other])) {
        chat["reasoning_effort"] = efforts[other];
        return;
      }
    }
  }
}

Json function_tool(const Field& tool, const Field& parameters) {
  Json function{{"name", *tool["name"].required().string()}};
  if (const auto description = tool["description"].string()) function["description"] = *description;
  if (parameters && !parameters.is_object()) parameters.expected("a JSON schema");
  if (parameters) function["parameters"] = *parameters.json();
  if (const auto strict = tool["strict"].boolean()) function["strict"] = *strict;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json named_tool_choice(const Field& name) {
  return {{"type", "function"}, {"function", {{"name", *name.required().string()}}}};
}

Json function_call(const Field& id, const Field& name, std::string arguments) {
  return {{"id", *id.required().string()},
          {"type", "function"},
          {"function", {{"name", *name.required().string()}, {"arguments", std::move(arguments)}}}};
}

Json schema_format(const Field& schema) {
  return {{"type", "json_schema"}, {"json_schema", {{"schema", *schema.required().json()}}}};
}

Json text_part(const Field& part) {
  constexpr std::string_view kTextTypes[] = {"text", "input_text", "output_text"};
  const Field type = part["type"].required();
  if (std::find(std::begin(kTextTypes), std::end(kTextTypes), *type.string()) ==
      std::end(kTextTypes)) {
    type.expected("a text part, since this server reads text only");
  }
  return {{"type", "text"}, {"text", *part["text"].required().string()}};
}

Json text_content(const Field& content) {
  if (content && !content.is_string() && !content.is_list()) content.expected("a string or a list");
  if (!content.is_list()) return content.string().value_or("");
  Json parts = Json::array();
  for (const Field& part : content.items()) parts.push_back(text_part(part));
  return parts;
}

std::vector<std::string> texts_of(const Field& content) {
  std::vector<std::string> texts;
  for (const Json& part : text_content(content)) {
    texts.push_back((part.is_string() ? part : part["text"]).get<std::string>());
  }
  return texts;
}

void add_instructions(Json& messages, const std::string& text) {
  if (text.empty()) return;
  if (!messages.empty() && messages.back()["role"] == "system") {
    append_text(messages.back(), "content", "\n\n" + text);
  } else {
    messages.push_back({{"role", messages.empty() ? "system" : "user"}, {"content", text}});
  }
}

void append_text(Json& message, const char* key, std::string_view text) {
  Json& member = message[key];
  if (!member.is_string()) member = "";
  member.get_ref<std::string&>() += text;
}

}  // namespace outrider
