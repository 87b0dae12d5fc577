#include "server/token_routes.h"

#include <algorithm>
#include <utility>

#include "request/field_rules.h"
#include "request/openai_chat.h"
#include "request/request.h"
#include "server/messages_api.h"
#include "server/responses_api.h"

namespace outrider {

TokenAnswer tokenize(const ServedModel& model, const Json& json) {
  const FieldLedger ledger(json);
  const Field& body = ledger.body();
  const Tokenizer& tokenizer = model.tokenizer_for("prompt");
  const bool spells = body["return_token_strs"].boolean().value_or(false);
  auto [tokens, ignored] = body["messages"] ? read_chat_prompt(model, body, read_openai_chat(body))
                                            : read_text_prompt(model, body);
  Json spellings = spells ? Json::array() : Json();
  if (spells) {
    for (const Token token : tokens) spellings.push_back(tokenizer.spelling(token));
  }
  return {{{"count", tokens.size()},
           {"max_model_len", model.limits().max_context},
           {"tokens", tokens},
           {"token_strs", std::move(spellings)}},
          std::move(ignored)};
}

TokenAnswer detokenize(const ServedModel& model, const Json& json) {
  const FieldLedger ledger(json);
  const Field& body = ledger.body();
  const Tokenizer& tokenizer = model.tokenizer_for("tokens");
  const int known = std::max(tokenizer.vocabulary_size(), model.limits().vocabulary_size);
  const std::string text = tokenizer.decode(body["tokens"].required().tokens(known),
                                            body["skip_special_tokens"].boolean().value_or(false));
  return {{{"prompt", text}}, audit_fields(ledger, Outcome::kPrompt)};
}

TokenAnswer count_message_tokens(const ServedModel& model, const Json& json) {
  auto [tokens, ignored] = read_messages_prompt(model, json);
  return {{{"input_tokens", tokens.size()}}, std::move(ignored)};
}

TokenAnswer count_response_tokens(const ServedModel& model, const Json& json,
                                  const Recall& recall) {
  auto [tokens, ignored] = read_responses_prompt(model, json, recall);
  return {{{"object", "response.input_tokens"}, {"input_tokens", tokens.size()}},
          std::move(ignored)};
}

Json tokenizer_info(const ServedModel& model) {
  const Tokenizer& tokenizer = model.tokenizer_for("/tokenizer_info");
  const TextCodec& codec = model.codec();
  const auto text_of = [&](std::optional<Token> token) {
    return token ? Json(tokenizer.bytes(*token)) : Json();
  };
  const std::string_view source = codec.chat ? codec.chat->template_source() : "";
  const bool is_tekken = codec.chat && source.empty();
  Json info{{"tokenizer_class", is_tekken ? "MistralTokenizer" : "PreTrainedTokenizerFast"},
            {"bos_token", text_of(codec.bos)},
            {"eos_token", text_of(codec.eos)},
            {"model_max_length", model.limits().max_context},
            {"vocab_size", tokenizer.vocabulary_size()}};
  if (!source.empty()) info["chat_template"] = source;
  return info;
}

}  // namespace outrider
