#include "server/messages_api.h"

#include <algorithm>

#include "base/json.h"
#include "server/block_writer.h"
#include "server/translation.h"
#include "text/field.h"

namespace outrider {
namespace {

// Claude Code opens its system prompt with this line. It changes on every request, so with it no
// prefix would ever be found in the cache.
std::string without_billing_header(const std::string& text) {
  if (!text.starts_with("x-anthropic-billing-header")) return text;
  const std::size_t end = text.find('\n');
  return end == std::string::npos ? "" : text.substr(end + 1);
}

void add_system(Json& messages, const Field& system) {
  for (const std::string& text : texts_of(system)) {
    add_instructions(messages, without_billing_header(text));
  }
}

// Tool results become messages of their own, ahead of what the user says with them.
void add_user(Json& messages, const Field& content) {
  const std::size_t before = messages.size();
  Json parts = Json::array();
  for (const Field& block : content.items()) {
    if (block["type"].string() == "tool_result") {
      messages.push_back({{"role", "tool"},
                          {"tool_call_id", *block["tool_use_id"].required().string()},
                          {"content", text_content(block["content"])}});
    } else {
      parts.push_back(text_part(block));
    }
  }
  if (!parts.empty() || messages.size() == before) {
    messages.push_back({{"role", "user"}, {"content", std::move(parts)}});
  }
}

void add_assistant(Json& messages, const Field& content) {
  Json message{{"role", "assistant"}, {"content", ""}};
  for (const Field& block : content.items()) {
    const auto type = block["type"].string();
    if (type == "thinking") {
      append_text(message, "reasoning", *block["thinking"].required().string());
    } else if (type == "tool_use") {
      const Field input = block["input"];
      message["tool_calls"].push_back(
          function_call(block["id"], block["name"], input ? dump_json(*input.json()) : "{}"));
    } else if (type != "redacted_thinking") {
      append_text(message, "content", text_part(block)["text"].get<std::string>());
    }
  }
  messages.push_back(std::move(message));
}

void translate_messages(Json& chat, const Field& body) {
  constexpr std::string_view kRoles[] = {"user", "assistant", "system"};
  Json messages = Json::array();
  add_system(messages, body["system"]);
  const std::vector<Field> turns = body["messages"].required().items();
  if (turns.empty()) body["messages"].expected("at least one message");
  for (const Field& turn : turns) {
    const std::string role = *turn["role"].required().one_of(kRoles);
    const Field content = turn["content"].required();
    if (role == "system") {
      add_system(messages, content);
    } else if (content.is_string()) {
      messages.push_back({{"role", role}, {"content", *content.string()}});
    } else {
      role == "user" ? add_user(messages, content) : add_assistant(messages, content);
    }
  }
  if (turns.back()["role"].string() == "assistant") {
    chat["continue_final_message"] = true;
    chat["add_generation_prompt"] = false;
  }
  chat["messages"] = std::move(messages);
}

void translate_tools(Json& chat, const Field& body) {
  for (const Field& tool : body["tools"].items()) {
    // A tool of another type runs on Anthropic's side, and has no schema to show the model.
    if (tool["type"].string().value_or("custom") == "custom" || tool["input_schema"]) {
      chat["tools"].push_back(function_tool(tool, tool["input_schema"]));
    }
  }
  const Field choice = body["tool_choice"];
  if (!choice) return;
  constexpr std::string_view kChoices[] = {"auto", "any", "tool", "none"};
  const std::string type = *choice["type"].required().one_of(kChoices);
  if (type != "auto") {
    chat["tool_choice"] = type == "tool" ? named_tool_choice(choice["name"])
                                         : Json(type == "any" ? "required" : "none");
  }
  if (choice["disable_parallel_tool_use"].boolean() == true) chat["parallel_tool_calls"] = false;
}

void translate_thinking(Json& chat, const ServedModel& model, const Field& body) {
  const Field thinking = body["thinking"];
  auto effort = body["output_config"]["effort"].one_of(kReasoningEfforts);
  if (thinking) {
    effort = thinking["type"].required().string() == "disabled" ? "none" : effort.value_or("high");
  }
  if (effort) set_nearest_effort(chat, model, *effort);
  const auto budget = thinking["budget_tokens"].integer(0);
  if (budget && model.output_format().reasoning != ReasoningFormat::kNone) {
    chat["thinking_token_budget"] = *budget;
  }
}

// The arguments of a call that was cut off are not JSON.
Json input_of(const std::string& arguments) {
  try {
    Json input = parse_json(arguments, "arguments");
    return input.is_object() ? input : Json::object();
  } catch (const Error&) {
    return Json::object();
  }
}

Json block_json(const Block& block) {
  if (block.kind == Block::Kind::kText) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Block::Kind::kReasoning) {
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  }
  return {{"type", "tool_use"},
          {"id", block.call_id},
          {"name", block.name},
          {"input", input_of(block.text)}};
}

class MessagesWriter final : public BlockWriter {
 public:
  explicit MessagesWriter(const Reply& reply) : BlockWriter(reply) {}

  std::string open() override {
    return named_event({{"type", "message_start"}, {"message", message()}});
  }

  std::string close() override {
    Json last{{"type", "message_delta"}, {"delta", stop()}, {"usage", usage()}};
    reply_.add_metrics(last);
    return named_event(last) + named_event({{"type", "message_stop"}});
  }

  std::string interrupt(const ApiError& error) override {
    return named_event(error.as_anthropic());
  }
  std::string keep_alive() const override { return named_event({{"type", "ping"}}); }

 private:
  std::string begin_block() override {
    return block_event("content_block_start", {{"content_block", block_json(blocks().back())}});
  }

  std::string extend_block(const std::string& text) override {
    const Block::Kind kind = blocks().back().kind;
    const Json delta = kind == Block::Kind::kText ? Json{{"type", "text_delta"}, {"text", text}}
                       : kind == Block::Kind::kReasoning
                           ? Json{{"type", "thinking_delta"}, {"thinking", text}}
                           : Json{{"type", "input_json_delta"}, {"partial_json", text}};
    return block_event("content_block_delta", {{"delta", delta}});
  }

  std::string end_block() override { return block_event("content_block_stop", Json::object()); }

  Json summary() const override {
    Json body = message();
    body.update(stop());
    reply_.add_metrics(body);
    return body;
  }

  std::string block_event(const char* type, const Json& members) const {
    Json event{{"type", type}, {"index", blocks().size() - 1}};
    event.update(members);
    return named_event(event);
  }

  Json message() const {
    Json content = Json::array();
    for (const Block& block : blocks()) content.push_back(block_json(block));
    return {{"id", "msg_" + reply_.id},      {"type", "message"},
            {"role", "assistant"},           {"model", reply_.model_name()},
            {"content", std::move(content)}, {"stop_reason", nullptr},
            {"stop_sequence", nullptr},      {"usage", usage()}};
  }

  Json stop() const {
    const auto* sequence = std::get_if<std::string>(&ending().stop_reason);
    const char* reason = ending().finish == Finish::kLength ? "max_tokens"
                         : sequence != nullptr              ? "stop_sequence"
                         : reply_.outputs[0].calls.empty()  ? "end_turn"
                                                            : "tool_use";
    return {{"stop_reason", reason},
            {"stop_sequence", sequence != nullptr ? Json(*sequence) : Json()}};
  }

  // Here the cached tokens are not among the input tokens: clients add the two.
  Json usage() const {
    const Usage counts = reply_.usage();
    const int cached = reply_.server.report_cached_tokens ? counts.cached_tokens : 0;
    return {{"input_tokens", counts.prompt_tokens - cached},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", cached},
            {"output_tokens", counts.output_tokens}};
  }
};

}  // namespace

Json chat_from_messages(const ServedModel& model, const Json& json) {
  const Field body(json);
  Json chat = chat_with_common_fields(body);
  translate_messages(chat, body);
  translate_tools(chat, body);
  translate_thinking(chat, model, body);
  if (const auto length = body["max_tokens"].integer(1)) chat["max_tokens"] = *length;
  for (const Field& stop : body["stop_sequences"].items()) {
    if (!chat["stop"].is_array()) chat["stop"] = Json::array();
    chat["stop"].push_back(*stop.required().string());
  }
  for (const Field& format : {body["output_format"], body["output_config"]["format"]}) {
    if (format) chat["response_format"] = schema_format(format["schema"]);
  }
  return chat;
}

std::unique_ptr<ReplyWriter> make_messages_writer(const Reply& reply) {
  return std::make_unique<MessagesWriter>(reply);
}

}  // namespace outrider
