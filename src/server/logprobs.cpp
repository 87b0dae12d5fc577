#include "server/logprobs.h"

#include <algorithm>

#include "base/json.h"
#include "text/utf8.h"

namespace outrider {
namespace {

// JSON has no infinity.
float floored(float logprob) {
  constexpr float kFloor = -9999;
  return logprob > kFloor ? logprob : kFloor;
}

std::string bytes_of(const Reply& reply, Token token) {
  const auto& tokenizer = reply.model.codec().tokenizer;
  return tokenizer ? std::string(tokenizer->bytes(token)) : "";
}

std::string label_of(const Reply& reply, Token token) {
  if (reply.request.reply.tokens_as_ids || !reply.model.codec().tokenizer) {
    return "token_id:" + std::to_string(token);
  }
  return utf8::repaired(bytes_of(reply, token));
}

std::size_t count_characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

// An echoed prompt may have been scored with more alternatives than `logprobs` asked for.
std::span<const TokenLogprob> alternatives(const Reply& reply, const PositionLogprobs& position) {
  return std::span(position.top)
      .first(std::min<std::size_t>(position.top.size(), *reply.request.reply.logprobs));
}

Json chat_entry(const Reply& reply, const TokenLogprob& entry) {
  const std::string bytes = bytes_of(reply, entry.token);
  return {{"token", label_of(reply, entry.token)},
          {"logprob", floored(entry.logprob)},
          {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

Json completion_logprobs(const Reply& reply, std::span<const Token> echoed_prompt,
                         const Output& output, std::size_t& offset) {
  Json lists{{"text_offset", Json::array()},
             {"token_logprobs", Json::array()},
             {"tokens", Json::array()},
             {"top_logprobs", Json::array()}};
  const auto add = [&](Token token, const PositionLogprobs* position) {
    const std::string label = label_of(reply, token);
    Json top;
    if (position != nullptr) {
      top.emplace(label, floored(position->chosen.logprob));
      for (const TokenLogprob& other : alternatives(reply, *position)) {
        top.emplace(label_of(reply, other.token), floored(other.logprob));
      }
    }
    lists["text_offset"].push_back(offset);
    lists["token_logprobs"].push_back(position != nullptr ? top[label] : Json());
    lists["tokens"].push_back(label);
    lists["top_logprobs"].push_back(std::move(top));
    offset += count_characters(label);
  };
  if (!echoed_prompt.empty()) {
    add(echoed_prompt.front(), nullptr);
    for (const PositionLogprobs& position : output.prompt_logprobs) {
      add(position.chosen.token, &position);
    }
  }
  for (const OutputToken& token : output.tokens) add(token.token, &*token.logprobs);
  return lists;
}

Json chat_logprobs(const Reply& reply, std::span<const OutputToken> tokens) {
  Json entries = Json::array();
  for (const OutputToken& token : tokens) {
    Json entry = chat_entry(reply, token.logprobs->chosen);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const TokenLogprob& other : alternatives(reply, *token.logprobs)) {
      top.push_back(chat_entry(reply, other));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

Json prompt_logprobs(const Reply& reply, std::span<const PositionLogprobs> positions) {
  Json entries = Json::array({nullptr});
  for (const PositionLogprobs& position : positions) {
    Json& by_id = entries.emplace_back();
    const auto add = [&](const TokenLogprob& entry) {
      by_id.emplace(std::to_string(entry.token),
                    Json{{"logprob", floored(entry.logprob)},
                         {"rank", entry.rank},
                         {"decoded_token", label_of(reply, entry.token)}});
    };
    add(position.chosen);
    std::for_each(position.top.begin(), position.top.end(), add);
  }
  return entries;
}

}  // namespace outrider
