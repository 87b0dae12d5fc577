#include "request/job_settings.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <limits>
#include <map>

#include "base/json.h"

namespace outrider {
namespace {

constexpr std::size_t kMaxStopStrings = 256;
constexpr std::size_t kMaxStopStringBytes = 4096;
constexpr std::size_t kMaxStopTokens = 128;
constexpr std::size_t kMaxBadWordBytes = 256;
constexpr std::size_t kMaxSaltBytes = 1024;
constexpr float kMaxBias = 100;
constexpr float kForbidden = -std::numeric_limits<float>::infinity();

std::vector<Token> distinct(std::vector<Token> tokens) {
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

std::vector<std::string> read_all_stop_strings(const ServedModel& model, const Field& body) {
  std::vector<std::string> stops;
  if (model.codec().tokenizer) stops = model.defaults().stop_strings;
  for (const Field& field : {body["stop"], body["stop_sequences"]}) {
    for (std::string& stop : read_stop_strings(field)) {
      model.tokenizer_for(field.path());
      stops.push_back(std::move(stop));
    }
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

// `false` forbids the token, as in llama.cpp.
float read_bias(const Field& bias) {
  if (*bias.required().json() == false) return kForbidden;
  return std::clamp(*bias.number(-FLT_MAX, FLT_MAX), -kMaxBias, kMaxBias);
}

// llama.cpp's form: [id, bias], or [text, bias] for each token of the text.
void read_bias_pair(const ServedModel& model, const Field& pair, std::map<Token, float>& biases) {
  const int vocabulary_size = model.limits().vocabulary_size;
  const std::vector<Field> parts = pair.items(2);
  if (parts.size() != 2) pair.expected("a token and its bias");
  const std::vector<Token> tokens =
      parts[0].is_string()
          ? model.tokenizer_for(pair.path()).encode(*parts[0].short_string(kMaxBadWordBytes))
          : std::vector{*parts[0].required().integer(0, vocabulary_size - 1)};
  for (const Token token : tokens) {
    if (token < vocabulary_size) biases[token] = read_bias(parts[1]);
  }
}

std::vector<std::pair<Token, float>> read_logit_bias(const ServedModel& model, const Field& field) {
  const int vocabulary_size = model.limits().vocabulary_size;
  std::map<Token, float> biases;
  for (const Token token : model.defaults().suppressed_tokens) biases[token] = kForbidden;
  if (field.is_list()) {
    for (const Field& pair : field.items(kMaxOrderedJsonKeys)) read_bias_pair(model, pair, biases);
    return {biases.begin(), biases.end()};
  }
  for (const auto& [key, bias] : field.members()) {
    Token token = -1;
    const char* const end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0 ||
        token >= vocabulary_size) {
      bias.refuse(fmt::format("the key must be a token id in the vocabulary, 0 to {}",
                              vocabulary_size - 1));
    }
    biases[token] = read_bias(bias);
  }
  return {biases.begin(), biases.end()};
}

// A word is spelt with other tokens after a space, so both spellings are banned.
std::vector<std::vector<Token>> read_bad_words(const ServedModel& model, const Field& field) {
  std::vector<std::vector<Token>> spellings = model.defaults().bad_words;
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

// llama.cpp's window for the penalties. Here they see the whole context, or nothing.
void apply_penalty_window(const Field& field, int context, Sampling& sampling) {
  const int window = field.integer(-1).value_or(-1);
  if (window == 0) {
    sampling.repetition_penalty = 1;
    sampling.presence_penalty = sampling.frequency_penalty = 0;
  }
  const bool penalises = sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
                         sampling.frequency_penalty != 0;
  if (penalises && window > 0 && window < context) {
    field.expected("-1, since the penalties here look at the whole context");
  }
}

// By vLLM's name, llama.cpp's or Anthropic's.
std::optional<int> read_thinking_budget(const Field& body) {
  std::optional<int> budget;
  for (const Field& field :
       {body["thinking_token_budget"], body["thinking_budget_tokens"],
        body["reasoning_budget_tokens"], body.object_at("thinking")["budget_tokens"]}) {
    if (const auto given = unless_unset(field.integer(-1))) {
      budget = std::min(*given, budget.value_or(INT_MAX));
    }
  }
  return budget;
}

}  // namespace

std::vector<std::string> read_stop_strings(const Field& field) {
  std::vector<std::string> stops;
  for (const Field& stop : field.is_string() ? std::vector{field} : field.items(kMaxStopStrings)) {
    if (stop.required().string() != "") stops.push_back(*stop.short_string(kMaxStopStringBytes));
  }
  return stops;
}

JobSettings read_job_settings(const ServedModel& model, const Field& body) {
  const int vocabulary_size = model.limits().vocabulary_size;
  const GenerationDefaults chosen = model.defaults().overridden_by(body);
  const int min_tokens = body["min_tokens"].integer(0).value_or(chosen.min_tokens);
  JobSettings settings{
      .sampling = chosen.sampling,
      .seed = unless_unset(body["seed"].wide_integer()),
      .choices = body["n"].integer(1, kMaxChoices).value_or(1),
      .stop_tokens = read_stop_tokens(model, body),
      .min_tokens = min_tokens,
      .decoding = {.stops = StopScanner(read_all_stop_strings(model, body), min_tokens),
                   .include_stop = body["include_stop_str_in_output"].boolean().value_or(false),
                   .skip_special_tokens = chosen.skip_special_tokens},
      .thinking_budget = read_thinking_budget(body),
      .cache_salt = body["cache_salt"].short_string(kMaxSaltBytes).value_or(""),
      .priority = body["priority"].integer().value_or(0),
      .max_draft_depth = body["num_speculative_tokens"].integer(0).value_or(INT_MAX)};
  apply_penalty_window(body["repeat_last_n"], model.limits().max_context, settings.sampling);
  if (body["best_of"].integer(1).value_or(1) > settings.choices) {
    body["best_of"].refuse("choosing among replies is not supported; sample with `n`");
  }
  if (settings.choices > 1 && settings.sampling.temperature == 0) {
    body["n"].refuse("must be 1 at temperature 0, where every choice would be the same");
  }

  const Field allowed = body["allowed_token_ids"];
  TokenRules rules{.logit_bias = read_logit_bias(model, body["logit_bias"]),
                   .allowed_tokens = distinct(allowed.tokens(vocabulary_size)),
                   .bad_words = read_bad_words(model, body["bad_words"])};
  if (allowed && rules.allowed_tokens.empty()) allowed.expected("at least one token id");
  settings.sampling.rules = std::make_shared<const TokenRules>(std::move(rules));
  return settings;
}

}  // namespace outrider
