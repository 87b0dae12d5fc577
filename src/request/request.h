#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"
#include "engine/job.h"
#include "request/output_decoder.h"
#include "request/served_model.h"
#include "text/chat_encoder.h"

namespace outrider {

constexpr int kMaxChoices = 1024;  // of one request: its prompts times `n`

// From the least to the most.
constexpr std::string_view kReasoningEfforts[] = {"none", "minimal", "low", "medium",
                                                  "high", "xhigh",   "max"};

// What a request asks to find in its reply, besides the text.
struct ReplyOptions {
  bool stream = false;
  bool include_usage = false;
  bool continuous_usage = false;
  bool echo = false;            // for a completion: its logprobs cover the prompt too
  std::optional<int> logprobs;  // the number of alternatives
  bool prompt_logprobs = false;
  bool token_ids = false;
  bool tokens_as_ids = false;  // tokens read "token_id:N"
  bool token_origins = false;
};

// One sequence of a request. Set job.on_update, submit the job, and pass each update to the
// decoder, on any one thread.
struct Choice {
  Job job;
  OutputDecoder decoder;
};

// A request whose every field has been checked.
struct Request {
  ReplyOptions reply;
  std::vector<std::vector<Token>> prompts;
  int choices_per_prompt = 1;
  std::vector<Choice> choices;  // choice i continues prompt i / choices_per_prompt
};

// Each reads an OpenAI body with vLLM's extra fields, and throws an Error that names the field at
// fault. They work on the caller's thread, for seconds if a schema is large.
Request read_completion_request(const ServedModel& model, const Json& json);
Request read_chat_request(const ServedModel& model, const Json& json);

// A chat request if the body has `messages`, else a completion request.
Request read_request(const ServedModel& model, const Json& body);

// The prompt of a chat body alone, whatever its length.
ChatPrompt read_chat_prompt(const ServedModel& model, const Json& json);

}  // namespace outrider
