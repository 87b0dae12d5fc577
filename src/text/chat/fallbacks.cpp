#include "text/chat/fallbacks.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/jinja/printing.h"

namespace outrider::chat {
namespace {

using jinja::Dict;
using jinja::Value;

bool instructs(const Message& message) {
  return message.role == "developer" || message.role == "system";
}

PromptText content_of(const Message& message) { return join_parts(message.parts, "\n"); }

PromptText paragraphs(PromptText first, PromptText second) {
  return join_parts(std::vector{std::move(first), std::move(second)}, "\n\n");
}

// Makes one first system message of all the instructions.
void gather_instructions(std::vector<Message>& messages) {
  if (std::none_of(messages.begin() + 1, messages.end(), instructs)) {
    if (instructs(messages[0])) messages[0].role = "system";
    return;
  }
  std::vector<PromptText> instructions;
  for (const Message& message : messages) {
    if (instructs(message)) instructions.push_back(content_of(message));
  }
  std::erase_if(messages, instructs);
  messages.insert(messages.begin(),
                  {.role = "system", .parts = {join_parts(instructions, "\n\n")}});
}

void give_instructions_to_user(std::vector<Message>& messages) {
  gather_instructions(messages);
  if (!instructs(messages[0])) return;
  messages[0].role = "user";
  if (messages.size() == 1 || messages[1].role != "user") return;
  messages[1].parts = {paragraphs(content_of(messages[0]), content_of(messages[1]))};
  messages.erase(messages.begin());
}

PromptText call_text(std::string_view name, const Value& arguments, const CallSpelling& spelling) {
  PromptText text;
  text.append_markup(spelling.before_name).append_plain(name);
  text.append_markup(spelling.before_arguments);
  if (spelling.before_key.empty()) {
    text.append(to_json(arguments));
  } else {
    for (const auto& [key, value] : arguments.dict()) {
      text.append_markup(spelling.before_key).append(key.text());
      text.append_markup(spelling.before_value);
      text.append(value.is_string() ? value.text() : to_json(value));
      text.append_markup(spelling.after_value);
    }
  }
  text.append_markup(spelling.after_arguments);
  return text;
}

PromptText tools_text(const std::vector<Tool>& tools, const CallSpelling& spelling) {
  PromptText text("You can call these functions:\n");
  for (const Tool& tool : tools) {
    Dict fields{
        {"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
    std::erase_if(fields, [](const auto& field) { return field.second.is_absent(); });
    text.append(jinja::to_json(fields)).append_plain("\n");
  }
  text.append_plain("To call one, reply with only:\n");
  text.append(call_text("NAME", Dict{{"KEY", "VALUE"}}, spelling));
  // Without this, SmolLM2-1.7B answers a result with the same call again.
  text.append_plain("\nOnce you have the result, or if you need none, answer in plain text.");
  return text;
}

// Each call gets a message of its own, and its result follows it.
void separate_calls(std::vector<Message>& messages) {
  std::vector<Message> rewritten;
  for (auto next = messages.begin(); next != messages.end();) {
    std::vector<ToolCall> calls = std::exchange(next->tool_calls, {});
    rewritten.push_back(std::move(*next++));
    if (calls.empty()) continue;
    std::multimap<std::optional<std::string>, Message> results;  // by call id
    for (; next != messages.end() && next->role == "tool"; ++next) {
      const std::optional<std::string> id = next->tool_call_id;
      results.emplace(id, std::move(*next));
    }
    for (ToolCall& call : calls) {
      if (&call != calls.data()) rewritten.push_back({.role = "assistant"});
      const auto [first, last] = results.equal_range(call.id);
      rewritten.back().tool_calls.push_back(std::move(call));
      if (first != last) rewritten.push_back(std::move(results.extract(first).mapped()));
    }
    for (auto& [id, result] : results) rewritten.push_back(std::move(result));
  }
  messages = std::move(rewritten);
}

// Each run of results becomes one user message.
void write_results_as_text(std::vector<Message>& messages) {
  std::map<std::optional<std::string>, std::string> names;  // by call id
  std::vector<Message> rewritten;
  bool follows_result = false;
  for (Message& message : messages) {
    for (const ToolCall& call : message.tool_calls) names[call.id] = call.name;
    const bool continues_run = std::exchange(follows_result, message.role == "tool");
    if (message.role != "tool") {
      rewritten.push_back(std::move(message));
      continue;
    }
    if (!continues_run) rewritten.push_back({.role = "user", .parts = {PromptText()}});
    const auto name = names.find(message.tool_call_id);
    rewritten.back()
        .parts[0]
        .append_plain(continues_run ? "\n\nResult of " : "Result of ")
        .append_plain(name != names.end() ? name->second : message.name.value_or("the call"))
        .append_plain(":\n")
        .append(content_of(message));
  }
  messages = std::move(rewritten);
}

void write_calls_as_text(std::vector<Message>& messages, const CallSpelling& spelling) {
  for (Message& message : messages) {
    if (message.tool_calls.empty()) continue;
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      message.parts.push_back(call_text(call.name, arguments_object(call), spelling));
    }
    message.parts = {content_of(message)};
  }
}

}  // namespace

void apply_fallbacks(Conversation& conversation, const TemplateTraits& traits,
                     const CallSpelling& spelling) {
  std::vector<Message>& messages = conversation.messages;
  // Where a template has no place for tools, its refusal of calls says no more than that.
  const auto lacks = [&](Fate fate) {
    return fate == Fate::kDropped || (fate == Fate::kRefused && traits.tools == Fate::kDropped);
  };
  if (traits.calls == Fate::kShown && traits.later_calls != Fate::kShown) separate_calls(messages);
  if (lacks(traits.results)) write_results_as_text(messages);
  if (lacks(traits.calls)) write_calls_as_text(messages, spelling);
  if (traits.later_system == Fate::kDropped) gather_instructions(messages);

  const bool had_instructions = instructs(messages[0]);
  if (!conversation.tools.empty() && traits.tools == Fate::kDropped) {
    instruct(messages, tools_text(conversation.tools, spelling));
  }
  if (traits.tools_need_system && !had_instructions) instruct(messages, {});
  if (!conversation.documents.is_none() && traits.documents == Fate::kDropped) {
    instruct(messages, documents_text(conversation.documents));
  }
  const bool has_only_ours = !had_instructions && instructs(messages[0]);
  if (traits.system == Fate::kDropped || (traits.system == Fate::kRefused && has_only_ours)) {
    give_instructions_to_user(messages);
  }
}

void fold_developer_messages(std::vector<Message>& messages) {
  if (std::ranges::count(messages, "developer", &Message::role) > 0) gather_instructions(messages);
}

void instruct(std::vector<Message>& messages, const PromptText& text) {
  if (!instructs(messages[0])) messages.insert(messages.begin(), {.role = "system"});
  messages[0].parts = {paragraphs(content_of(messages[0]), text)};
}

PromptText documents_text(const Value& documents) {
  PromptText text("Use these documents:");
  for (const Value& document : documents.list()) text.append_plain("\n").append(to_json(document));
  return text;
}

}  // namespace outrider::chat
