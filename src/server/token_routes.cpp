#include "server/token_routes.h"

#include <algorithm>

#include "base/json.h"
#include "request/request.h"
#include "server/messages_api.h"
#include "text/field.h"

namespace outrider {

Json tokenize(const ServedModel& model, const Json& json) {
  const Field body(json);
  const Tokenizer& tokenizer = model.tokenizer_for("prompt");
  const std::vector<Token> tokens =
      body["messages"] ? read_chat_prompt(model, json).tokens
                       : tokenizer.encode(*body["prompt"].required().string(),
                                          body["add_special_tokens"].boolean().value_or(true));
  Json spellings;
  if (body["return_token_strs"].boolean().value_or(false)) {
    spellings = Json::array();
    for (const Token token : tokens) spellings.push_back(tokenizer.spelling(token));
  }
  return {{"count", tokens.size()},
          {"max_model_len", model.limits().max_context},
          {"tokens", tokens},
          {"token_strs", std::move(spellings)}};
}

Json detokenize(const ServedModel& model, const Json& json) {
  const Tokenizer& tokenizer = model.tokenizer_for("tokens");
  const int known = std::max(tokenizer.vocabulary_size(), model.limits().vocabulary_size);
  return {{"prompt", tokenizer.decode(Field(json)["tokens"].required().tokens(known))}};
}

Json count_message_tokens(const ServedModel& model, const Json& json) {
  return {{"input_tokens", read_chat_prompt(model, chat_from_messages(model, json)).tokens.size()}};
}

}  // namespace outrider
