#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"
#include "engine/job.h"
#include "request/output_decoder.h"
#include "request/served_model.h"
#include "request/tool_name.h"

namespace outrider {

struct Chat;
class Field;

// Each API's name for the most tokens of a reply. Of several, the later one here wins.
constexpr std::string_view kLengthFields[] = {"max_tokens", "max_completion_tokens",
                                              "max_output_tokens", "max_new_tokens", "n_predict"};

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
  bool legacy_call = false;  // a call is the message's `function_call`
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
  ToolNames tool_names;
  std::vector<std::string> ignored;  // fields that had no effect; the user must be told

  // The choice whose output has the logprobs of `choice`'s prompt. Only a stream, whose choices
  // cannot wait for each other, scores a prompt more than once.
  int scorer_of(int choice) const {
    return reply.stream ? choice : choice - choice % choices_per_prompt;
  }
};

// Who sends a request.
struct Requester {
  // Goes before the request's own salt. Requesters with different ones share nothing that is
  // cached.
  std::string salt_prefix;
  std::stop_token cancelled;
};

// Each reads an OpenAI body with the extra fields of vLLM and llama.cpp, and throws an Error that
// names the field at fault. They work on the caller's thread, for seconds if a schema is large,
// unless the requester cancels.
Request read_completion_request(const ServedModel& model, const Json& json,
                                const Requester& requester = {});
Request read_chat_request(const ServedModel& model, const Json& json,
                          const Requester& requester = {});

// A chat request if the body has `messages`, else a completion request.
Request read_request(const ServedModel& model, const Json& body);

// The request of another API, whose reply is one choice. `body` is a FieldLedger's, and `chat` and
// `logprobs` are what the API's own fields gave.
Request read_translated_request(const ServedModel& model, const Field& body, Chat chat,
                                std::optional<int> logprobs, const Requester& requester);

// A prompt alone, whatever its length.
struct CountedPrompt {
  std::vector<Token> tokens;
  std::vector<std::string> ignored;
};
CountedPrompt read_chat_prompt(const ServedModel& model, const Field& body, Chat chat);
CountedPrompt read_text_prompt(const ServedModel& model, const Field& body);

}  // namespace outrider
