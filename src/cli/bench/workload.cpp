#include "cli/bench/workload.h"

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "cli/bench/prompts.h"
#include "cli/request_body.h"

namespace outrider {
namespace {

constexpr int kAnswerTokens = 128;
constexpr int kRandomPromptTokens = 32;
constexpr int kRandomPrompts = 4;

Json fixed_length_body(const std::vector<Token>& prompt, int max_tokens) {
  return {{"prompt", prompt}, {"temperature", 0}, {"max_tokens", max_tokens}, {"ignore_eos", true}};
}

std::vector<std::string> written_bodies(const CommandLine& line, const ServedModel& model) {
  std::vector<std::string> bodies;
  for_each_prompt(line.input, model.codec().chat != nullptr, line.bench.prompt_count,
                  [&](Json& body, const std::string& /*category*/) {
                    apply_request_flags(line.request, FlagPriority::kOverride, body);
                    apply_request_flags({.max_tokens = kAnswerTokens}, FlagPriority::kDefault,
                                        body);
                    read_request(model, body);
                    bodies.push_back(dump_json(body));
                  });
  return bodies;
}

std::vector<std::string> random_bodies(const BenchFlags& flags, const ServedModel& model) {
  const int context = model.limits().max_context;
  const int length = flags.prompt_tokens.value_or(std::clamp(context / 2, 1, kRandomPromptTokens));
  if (length >= context) {
    fail<UsageError>("--prompt-tokens: {} leave no room in a context of {}", length, context);
  }
  std::vector<std::string> bodies(
      flags.prompt_count.value_or(std::max(flags.concurrency, kRandomPrompts)));
  unsigned seed = 0;
  for (std::string& body : bodies) {
    body = dump_json(fixed_length_body(random_tokens(model, length, ++seed), kAnswerTokens));
  }
  return bodies;
}

}  // namespace

Workload::Workload(const CommandLine& line, const ServedModel& model) : model_(model) {
  std::vector<std::string> distinct;
  if (!line.input.empty()) {
    source_ = line.input;
    distinct = written_bodies(line, model);
  } else if (line.bench.prompt_tokens || !model.codec().tokenizer) {
    source_ = "random tokens";
    distinct = random_bodies(line.bench, model);
  } else {
    source_ = "built-in";
    distinct = written_bodies(line, model);
  }

  const int available = static_cast<int>(distinct.size());
  const int count = line.bench.prompt_count.value_or(std::max(available, line.bench.concurrency));
  for (int index = 0; index < count; ++index) {
    Json body = parse_json(distinct[index % available], source_);
    make_repeatable(line, index, body);
    // A prompt that comes round again must gain nothing from its earlier turn.
    if (index >= available) body["cache_salt"] = fmt::format("repeat {}", index / available);
    bodies_.push_back(dump_json(body));
    request(index);
  }
}

Request Workload::request(int index) const {
  return read_request(model_, parse_json(bodies_[index], source_));
}

void make_repeatable(const CommandLine& line, std::int64_t index, Json& body) {
  apply_request_flags(line.request, FlagPriority::kOverride, body);
  if (line.request.seed || body["seed"].is_null() || body["seed"] == -1) {
    body["seed"] = (line.request.seed.value_or(0) & 0xffffffff) + index;
  }
  if (line.deployment.model.config_only) body["ignore_eos"] = true;
}

Request fixed_length_request(const ServedModel& model, const std::vector<Token>& prompt,
                             int max_tokens) {
  return read_request(model, fixed_length_body(prompt, max_tokens));
}

std::vector<Token> random_tokens(const ServedModel& model, int count, unsigned seed) {
  int choices = model.limits().vocabulary_size;
  if (const auto& tokenizer = model.codec().tokenizer) {
    choices = std::min(choices, tokenizer->vocabulary_size());
  }
  std::mt19937 generator(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(generator() % choices);
  return tokens;
}

}  // namespace outrider
