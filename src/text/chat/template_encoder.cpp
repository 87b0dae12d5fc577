#include "text/chat/template_encoder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/chat/conversation.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/strings.h"

namespace outrider::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

// Marks where a message to be continued ends. Its last space shows whether the template trims.
constexpr std::string_view kSentinel = "CONTINUE_FINAL_MESSAGE_TAG ";

jinja::Node parse_from(std::string_view source, std::string_view origin) {
  try {
    return jinja::parse(source);
  } catch (const Error& error) {
    fail("{}: invalid chat template: {}; mend it, or give another with --chat-template", origin,
         error.what());
  }
}

bool knows_developer_role(std::string_view source) {
  return source.find("'developer'") != std::string_view::npos ||
         source.find("\"developer\"") != std::string_view::npos;
}

// If there are developer messages, they and the system messages become one first system message.
void fold_developer_messages(std::vector<Message>& messages) {
  if (std::none_of(messages.begin(), messages.end(),
                   [](const Message& m) { return m.role == "developer"; }))
    return;
  const auto instructs = [](const Message& m) {
    return m.role == "developer" || m.role == "system";
  };
  if (std::none_of(messages.begin() + 1, messages.end(), instructs)) {
    messages[0].role = "system";
    return;
  }
  std::vector<std::string> instructions;
  for (const Message& message : messages) {
    if (instructs(message)) instructions.push_back(join_parts(message.parts, "\n"));
  }
  std::erase_if(messages, instructs);
  messages.insert(messages.begin(),
                  {.role = "system", .parts = {join_parts(instructions, "\n\n")}});
}

void append_sentinel(Message& message) {
  if (message.parts.empty()) message.parts.emplace_back();
  message.parts.back() += kSentinel;
}

std::string cut_at_sentinel(std::string_view text) {
  const std::size_t at = text.rfind(jinja::strip(kSentinel));
  if (at == std::string_view::npos) {
    fail("continue_final_message cannot be used: the chat template drops the final message");
  }
  const std::string_view kept = text.substr(0, at);
  return std::string(
      text.substr(at).starts_with(kSentinel) ? kept : jinja::strip(kept, jinja::Ends::kEnd));
}

Value content_value(const Message& message, ContentFormat format) {
  if (format == ContentFormat::kString || message.role == "tool")
    return join_parts(message.parts, "\n");
  List parts;
  for (const std::string& part : message.parts)
    parts.emplace_back(Dict{{"type", "text"}, {"text", part}});
  return parts;
}

Value call_value(const ToolCall& call) {
  Dict fields;
  if (call.id) fields.emplace_back("id", *call.id);
  fields.emplace_back("type", "function");
  fields.emplace_back(
      "function",
      Dict{{"name", call.name}, {"arguments", call.arguments.is_dict() ? call.arguments : Dict()}});
  return fields;
}

Value message_value(const Message& message, ContentFormat format) {
  Dict fields = {{"role", message.role}, {"content", content_value(message, format)}};
  List calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(call_value(call));
  if (!calls.empty()) fields.emplace_back("tool_calls", calls);
  if (message.reasoning) {
    const Value reasoning = *message.reasoning;
    for (const char* name : {"reasoning", "reasoning_content", "thinking"})
      fields.emplace_back(name, reasoning);
  }
  if (message.tool_call_id) fields.emplace_back("tool_call_id", *message.tool_call_id);
  if (message.name) fields.emplace_back("name", *message.name);
  return fields;
}

Dict variables_of(const Conversation& conversation, ContentFormat format,
                  const ChatOptions& options) {
  List messages;
  for (const Message& message : conversation.messages)
    messages.push_back(message_value(message, format));
  List tools;
  for (const Tool& tool : conversation.tools) tools.push_back(tool_value(tool));

  Dict variables = {{"tools", nullptr}, {"documents", nullptr}};
  for (const auto& [name, value] : conversation.kwargs) assign(variables, name, value);
  assign(variables, "messages", messages);
  assign(variables, "add_generation_prompt", options.add_generation_prompt);
  if (!tools.empty()) assign(variables, "tools", tools);
  if (!conversation.documents.is_none()) assign(variables, "documents", conversation.documents);
  return variables;
}

class TemplateEncoder final : public ChatEncoder {
 public:
  TemplateEncoder(std::shared_ptr<const Tokenizer> tokenizer, ChatTemplates templates,
                  Dict variables)
      : tokenizer_(std::move(tokenizer)),
        templates_(std::move(templates)),
        variables_(std::move(variables)) {}

  ChatPrompt encode(const Json& messages, const ChatOptions& options) const override {
    Conversation conversation = read_conversation(messages, options, variables_);
    const ChatTemplate& chosen = conversation.tools.empty() ? templates_.standard : for_tools();
    if (!knows_developer_role(chosen.source)) fold_developer_messages(conversation.messages);
    if (options.continue_final_message) append_sentinel(conversation.messages.back());
    std::string text =
        jinja::render(chosen.root, variables_of(conversation, chosen.content_format, options),
                      options.now.value_or(std::time(nullptr)));
    if (options.continue_final_message) text = cut_at_sentinel(text);
    return {tokenizer_->encode(text, options.add_special_tokens), std::move(text)};
  }

  std::string_view template_source() const override { return for_tools().source; }

 private:
  const ChatTemplate& for_tools() const {
    return templates_.tool_use ? *templates_.tool_use : templates_.standard;
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ChatTemplates templates_;
  Dict variables_;
};

}  // namespace

ChatTemplate::ChatTemplate(std::string text, std::string_view origin)
    : source(std::move(text)),
      root(parse_from(source, origin)),
      content_format(content_format_of(root)) {}

std::shared_ptr<const ChatEncoder> make_template_encoder(std::shared_ptr<const Tokenizer> tokenizer,
                                                         ChatTemplates templates, Dict variables) {
  return std::make_shared<TemplateEncoder>(std::move(tokenizer), std::move(templates),
                                           std::move(variables));
}

}  // namespace outrider::chat
