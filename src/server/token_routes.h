#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "request/served_model.h"
#include "server/response_input.h"

// The routes that need the tokenizer but not the engine: a body in, a body out.
namespace outrider {

struct TokenAnswer {
  Json body;
  std::vector<std::string> ignored;  // fields of the request that had no effect
};

TokenAnswer tokenize(const ServedModel& model, const Json& json);
TokenAnswer detokenize(const ServedModel& model, const Json& json);
TokenAnswer count_message_tokens(const ServedModel& model, const Json& json);
TokenAnswer count_response_tokens(const ServedModel& model, const Json& json, const Recall& recall);

// What a client needs to use /tokenize as its tokenizer, under tokenizer_config.json's names.
Json tokenizer_info(const ServedModel& model);

}  // namespace outrider
