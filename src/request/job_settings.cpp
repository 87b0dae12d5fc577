#include "request/job_settings.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <map>

#include "request/request.h"

namespace outrider {
namespace {

constexpr std::size_t kMaxStopStrings = 4;
constexpr std::size_t kMaxStopStringBytes = 4096;
constexpr std::size_t kMaxStopTokens = 128;
constexpr std::size_t kMaxBadWords = 1024;
constexpr std::size_t kMaxBadWordBytes = 256;
constexpr std::size_t kMaxSaltBytes = 1024;
constexpr float kMaxBias = 100;

std::vector<Token> distinct(std::vector<Token> tokens) {
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

std::vector<std::string> read_stop_strings(const ServedModel& model, const Field& field) {
  std::vector<std::string> stops;
  for (const Field& stop : field.is_string() ? std::vector{field} : field.items(kMaxStopStrings)) {
    stops.push_back(*stop.required().short_string(kMaxStopStringBytes));
    model.tokenizer_for(field.path());
  }
  return stops;
}

std::vector<Token> read_stop_tokens(const ServedModel& model, const Field& body) {
  const Field field = body["stop_token_ids"];
  std::vector<Token> stops = field.tokens(model.limits().vocabulary_size);
  if (stops.size() > kMaxStopTokens) field.expected(fmt::format("at most {} ids", kMaxStopTokens));
  if (!body["ignore_eos"].boolean().value_or(false)) {
    stops.insert(stops.end(), model.end_tokens().begin(), model.end_tokens().end());
  }
  return distinct(std::move(stops));
}

std::vector<std::pair<Token, float>> read_logit_bias(const Field& field, int vocabulary_size) {
  std::map<Token, float> biases;
  for (const auto& [key, bias] : field.members()) {
    Token token = -1;
    const char* const end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0 ||
        token >= vocabulary_size) {
      bias.refuse(fmt::format("the key must be a token id in the vocabulary, 0 to {}",
                              vocabulary_size - 1));
    }
    biases[token] = std::clamp(*bias.required().number(-FLT_MAX, FLT_MAX), -kMaxBias, kMaxBias);
  }
  return {biases.begin(), biases.end()};
}

// A word is spelt with other tokens after a space, so both spellings are banned.
std::vector<std::vector<Token>> read_bad_words(const ServedModel& model, const Field& field) {
  std::vector<std::vector<Token>> spellings;
  for (const Field& item : field.items(kMaxBadWords)) {
    std::string word = *item.required().short_string(kMaxBadWordBytes);
    word.erase(0, std::min(word.find_first_not_of(' '), word.size() - 1));
    for (const std::string& text : {word, " " + word}) {
      std::vector<Token> tokens = model.tokenizer_for(field.path()).encode(text);
      if (!tokens.empty() &&
          *std::max_element(tokens.begin(), tokens.end()) < model.limits().vocabulary_size) {
        spellings.push_back(std::move(tokens));
      }
    }
  }
  return spellings;
}

// -1 means that the field is not set.
template <class Integer>
std::optional<Integer> unless_unset(std::optional<Integer> value) {
  return value == -1 ? std::nullopt : value;
}

}  // namespace

JobSettings read_job_settings(const ServedModel& model, const Field& body) {
  const int vocabulary_size = model.limits().vocabulary_size;
  const GenerationDefaults chosen = model.defaults().overridden_by(body);
  const int min_tokens = body["min_tokens"].integer(0).value_or(0);
  JobSettings settings{
      .sampling = chosen.sampling,
      .seed = unless_unset(body["seed"].wide_integer()),
      .choices = body["n"].integer(1, kMaxChoices).value_or(1),
      .stop_tokens = read_stop_tokens(model, body),
      .min_tokens = min_tokens,
      .decoding = {.stops = StopScanner(read_stop_strings(model, body["stop"]), min_tokens),
                   .include_stop = body["include_stop_str_in_output"].boolean().value_or(false),
                   .skip_special_tokens = chosen.skip_special_tokens},
      .thinking_budget = unless_unset(body["thinking_token_budget"].integer(-1)),
      .cache_salt = body["cache_salt"].short_string(kMaxSaltBytes).value_or(""),
      .priority = body["priority"].integer().value_or(0),
      .max_draft_depth = body["num_speculative_tokens"].integer(0).value_or(INT_MAX)};
  if (settings.choices > 1 && settings.sampling.temperature == 0) {
    body["n"].refuse("must be 1 at temperature 0, where every choice would be the same");
  }

  const Field allowed = body["allowed_token_ids"];
  TokenRules rules{.logit_bias = read_logit_bias(body["logit_bias"], vocabulary_size),
                   .allowed_tokens = distinct(allowed.tokens(vocabulary_size)),
                   .bad_words = read_bad_words(model, body["bad_words"])};
  if (allowed && rules.allowed_tokens.empty()) allowed.expected("at least one token id");
  settings.sampling.rules = std::make_shared<const TokenRules>(std::move(rules));
  return settings;
}

}  // namespace outrider
