#include "server/responses_api.h"

#include <utility>

#include "base/json.h"
#include "server/block_writer.h"
#include "server/logprobs.h"
#include "server/translation.h"
#include "text/field.h"

namespace outrider {
namespace {

// Reasoning, text and calls are separate items here, and one assistant message in a chat.
Json& assistant_turn(Json& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    messages.push_back({{"role", "assistant"}, {"content", ""}});
  }
  return messages.back();
}

void add_message(Json& messages, const Field& item) {
  constexpr std::string_view kRoles[] = {"user", "assistant", "system", "developer"};
  const std::string role = *item["role"].required().one_of(kRoles);
  const Field content = item["content"].required();
  if (role == "user") {
    messages.push_back({{"role", role}, {"content", text_content(content)}});
    return;
  }
  for (const std::string& text : texts_of(content)) {
    if (role == "assistant") {
      append_text(assistant_turn(messages), "content", text);
    } else {
      add_instructions(messages, text);
    }
  }
}

void add_item(Json& messages, const Field& item) {
  constexpr std::string_view kTypes[] = {"message", "reasoning", "function_call",
                                         "function_call_output"};
  const std::string type = item.required()["type"].one_of(kTypes).value_or("message");
  if (type == "message") {
    add_message(messages, item);
  } else if (type == "reasoning") {
    for (const Field& part :
         item[item["content"].items().empty() ? "summary" : "content"].items()) {
      append_text(assistant_turn(messages), "reasoning", *part["text"].required().string());
    }
  } else if (type == "function_call") {
    assistant_turn(messages)["tool_calls"].push_back(
        function_call(item["call_id"], item["name"], item["arguments"].string().value_or("{}")));
  } else {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", *item["call_id"].required().string()},
                        {"content", text_content(item["output"])}});
  }
}

Json translate_input(const Field& body) {
  Json messages = Json::array();
  add_instructions(messages, body["instructions"].string().value_or(""));
  const Field input = body["input"].required();
  if (input.is_string()) {
    messages.push_back({{"role", "user"}, {"content", *input.string()}});
  } else if (!input.is_list() || input.json()->empty()) {
    input.expected("a string or a list of items");
  } else {
    for (const Field& item : input.items()) add_item(messages, item);
  }
  return messages;
}

void translate_tools(Json& chat, const Field& body) {
  for (const Field& tool : body["tools"].items()) {
    // Agents offer OpenAI's hosted tools unasked. They cannot run here, so the model is not told.
    if (tool["type"].required().string() == "function") {
      chat["tools"].push_back(function_tool(tool, tool["parameters"]));
    }
  }
  constexpr std::string_view kChoices[] = {"auto", "none", "required"};
  const Field choice = body["tool_choice"];
  if (choice.is_object()) {
    chat["tool_choice"] = named_tool_choice(choice["name"]);
  } else if (const auto word = choice.one_of(kChoices); word && word != "auto") {
    chat["tool_choice"] = *word;
  }
}

void translate_format(Json& chat, const Field& format) {
  if (!format) return;
  constexpr std::string_view kTypes[] = {"text", "json_object", "json_schema"};
  const std::string type = *format["type"].required().one_of(kTypes);
  chat["response_format"] =
      type == "json_schema" ? schema_format(format["schema"]) : Json{{"type", type}};
}

void refuse_stored_state(const Field& body) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key]) body[key].refuse("nothing is stored here; send the whole history in `input`");
  }
  if (body["background"].boolean() == true) {
    body["background"].refuse("nothing is stored here; use `stream` for long answers");
  }
}

class ResponsesWriter final : public BlockWriter {
 public:
  ResponsesWriter(const Reply& reply, const Field& body) : BlockWriter(reply) {
    settings_ = {{"instructions", nullptr}, {"max_output_tokens", nullptr},
                 {"metadata", nullptr},     {"parallel_tool_calls", true},
                 {"reasoning", nullptr},    {"temperature", nullptr},
                 {"text", nullptr},         {"tool_choice", "auto"},
                 {"tools", Json::array()},  {"top_p", nullptr}};
    for (auto& [key, value] : settings_.get_ref<Json::object_t&>()) {
      if (const Field given = body[key]) value = *given.json();
    }
  }

  std::string open() override {
    const Json started{{"response", response("in_progress")}};
    const std::string created = event("created", started);
    return created + event("in_progress", started);
  }

  // As in vLLM, a response that was cut short also ends with this event; its status says so.
  std::string close() override { return event("completed", {{"response", summary()}}); }

  std::string interrupt(const ApiError& error) override {
    Json failed = response("failed");
    failed["error"] = {{"code", error.status() == 400 ? "invalid_prompt" : "server_error"},
                       {"message", error.what()}};
    return event("failed", {{"response", std::move(failed)}});
  }

 private:
  std::string begin_block() override {
    std::string events = item_event("output_item.added", {{"item", item(last(), "in_progress")}});
    if (blocks().back().kind == Block::Kind::kCall) return events;
    return events + text_event("content_part.added", {{"part", part(last())}});
  }

  std::string extend_block(const std::string& text) override {
    Json members{{"delta", text}};
    if (blocks().back().kind == Block::Kind::kText) members["logprobs"] = take_logprobs();
    return text_event(text_name() + ".delta", members);
  }

  std::string end_block() override {
    const Block& block = blocks().back();
    std::string events;
    if (block.kind == Block::Kind::kCall) {
      events +=
          text_event(text_name() + ".done", {{"name", block.name}, {"arguments", block.text}});
    } else {
      Json members{{"text", block.text}};
      if (block.kind == Block::Kind::kText) members["logprobs"] = logprobs_;
      events += text_event(text_name() + ".done", members);
      events += text_event("content_part.done", {{"part", part(last())}});
    }
    return events + item_event("output_item.done", {{"item", item(last(), "completed")}});
  }

  Json summary() const override {
    const bool cut_short = ending().finish == Finish::kLength;
    Json body = response(cut_short ? "incomplete" : "completed");
    for (int index = 0; index <= last(); ++index) {
      body["output"].push_back(
          item(index, cut_short && index == last() ? "incomplete" : "completed"));
    }
    if (cut_short) body["incomplete_details"] = {{"reason", "max_output_tokens"}};
    const Usage usage = reply_.usage();
    body["usage"] = {{"input_tokens", usage.prompt_tokens},
                     {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
                     {"output_tokens", usage.output_tokens},
                     {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                     {"total_tokens", usage.prompt_tokens + usage.output_tokens}};
    reply_.add_metrics(body);
    return body;
  }

  Json response(const char* status) const {
    Json body{{"id", "resp_" + reply_.id},
              {"object", "response"},
              {"created_at", reply_.created},
              {"model", reply_.model_name()},
              {"status", status},
              {"error", nullptr},
              {"incomplete_details", nullptr},
              {"output", Json::array()},
              {"usage", nullptr},
              {"store", false}};
    body.update(settings_);
    return body;
  }

  int last() const { return static_cast<int>(blocks().size()) - 1; }

  std::string item_id(int index) const {
    constexpr const char* kPrefixes[] = {"rs", "msg", "fc"};
    return fmt::format("{}_{}_{}", kPrefixes[static_cast<int>(blocks()[index].kind)], reply_.id,
                       index);
  }

  std::string text_name() const {
    constexpr const char* kNames[] = {"reasoning_text", "output_text", "function_call_arguments"};
    return kNames[static_cast<int>(blocks().back().kind)];
  }

  Json item(int index, std::string_view status) const {
    const Block& block = blocks()[index];
    Json item{{"id", item_id(index)}, {"status", status}};
    if (block.kind == Block::Kind::kCall) {
      item.update({{"type", "function_call"},
                   {"call_id", block.call_id},
                   {"name", block.name},
                   {"arguments", block.text}});
      return item;
    }
    item.update(block.kind == Block::Kind::kText
                    ? Json{{"type", "message"}, {"role", "assistant"}}
                    : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] = status == "in_progress" ? Json::array() : Json::array({part(index)});
    return item;
  }

  Json part(int index) const {
    const Block& block = blocks()[index];
    if (block.kind == Block::Kind::kReasoning) {
      return {{"type", "reasoning_text"}, {"text", block.text}};
    }
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::array()},
            {"logprobs", logprobs_}};
  }

  // Of the tokens since the last call.
  Json take_logprobs() {
    if (!reply_.request.reply.logprobs) return Json::array();
    Json fresh =
        chat_logprobs(reply_, std::span(reply_.outputs[0].tokens).subspan(logprobs_.size()));
    logprobs_.insert(logprobs_.end(), fresh.begin(), fresh.end());
    return fresh;
  }

  std::string event(const std::string& name, const Json& members) {
    Json data{{"type", "response." + name}, {"sequence_number", events_++}};
    data.update(members);
    return named_event(data);
  }

  std::string item_event(const std::string& name, Json members) {
    members["output_index"] = last();
    return event(name, members);
  }

  std::string text_event(const std::string& name, Json members) {
    members["item_id"] = item_id(last());
    if (blocks().back().kind != Block::Kind::kCall) members["content_index"] = 0;
    return item_event(name, std::move(members));
  }

  Json settings_;
  Json logprobs_ = Json::array();
  int events_ = 0;
};

}  // namespace

Json chat_from_responses(const ServedModel& model, const Json& json) {
  const Field body(json);
  refuse_stored_state(body);
  Json chat = chat_with_common_fields(body);
  chat["messages"] = translate_input(body);
  translate_tools(chat, body);
  translate_format(chat, body["text"]["format"]);
  if (const auto length = body["max_output_tokens"].integer(1)) chat["max_tokens"] = *length;
  if (const auto effort = body["reasoning"]["effort"].one_of(kReasoningEfforts)) {
    set_nearest_effort(chat, model, *effort);
  }
  for (const Field& extra : body["include"].items()) {
    if (extra.string() != "message.output_text.logprobs") continue;
    chat["logprobs"] = true;
    chat["top_logprobs"] = body["top_logprobs"].integer(0).value_or(0);
  }
  return chat;
}

std::unique_ptr<ReplyWriter> make_responses_writer(const Reply& reply, const Json& body) {
  return std::make_unique<ResponsesWriter>(reply, Field(body));
}

}  // namespace outrider
