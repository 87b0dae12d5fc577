#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/token.h"
#include "engine/constraint.h"
#include "ops/scores.h"

namespace outrider {

// What a request says about single tokens. It may be large, so its choices share one.
struct TokenRules {
  std::vector<std::pair<Token, float>> logit_bias;  // ascending tokens
  std::vector<Token> allowed_tokens;                // empty allows all
  std::vector<std::vector<Token>> bad_words;  // the token that would complete one is forbidden

  std::size_t listed_tokens() const {
    std::size_t count = logit_bias.size() + allowed_tokens.size();
    for (const std::vector<Token>& word : bad_words) count += word.size();
    return count;
  }
};

struct Sampling {
  float temperature = 0;
  Truncation truncation;
  std::uint64_t seed = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::shared_ptr<const TokenRules> rules = std::make_shared<TokenRules>();  // never null
};

// The raw model's, before penalties and temperature.
struct TokenLogprob {
  Token token;
  float logprob;
  int rank;
};

struct PositionLogprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;
};

enum class TokenOrigin : std::uint8_t { kTarget, kDrafter, kLookup, kGrammar };

struct OutputToken {
  Token token;
  TokenOrigin origin;  // who drafted it, if anyone did
  std::optional<PositionLogprobs> logprobs;
};

// One verification of a draft.
struct Round {
  int position;  // tokens known, prompt and output, when the draft was made
  int drafted;
  int depth;
  int accepted;  // draft tokens kept
  // With Job::trace: the nodes. `parents` is empty for a chain, and -1 is the last known token.
  std::vector<Token> draft_tokens;
  std::vector<float> draft_logprobs;
  std::vector<int> parents;
};

enum class FinishReason : std::uint8_t {
  kStopToken,   // the last token is one of Job::stop_tokens
  kConstraint,  // Constraint::advance ended the output
  kLength,
  kError,
};

enum class Blame : std::uint8_t {
  kRequest,  // such as a mask that allows no token
  kModel,    // its scores are not numbers
  kMemory,   // an allocation failed; the same job may succeed later
};

struct JobSummary {
  FinishReason reason;
  std::string error;  // for kError
  int cached_tokens = 0;
  double queue_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;      // from the first output token to the last
  Blame blame = Blame::kRequest;  // for kError
};

// What one engine step added to a job.
struct JobUpdate {
  std::vector<PositionLogprobs> prompt_logprobs;  // in the first update; from prompt token 1 on
  std::vector<OutputToken> tokens;
  std::vector<float> logits;  // with Job::keep_logits: the whole row that led to each token
  std::optional<Round> round;
  std::optional<JobSummary> summary;  // in the last update
};

// One sequence to generate. Every token id in it is below the model's vocabulary size.
struct Job {
  std::vector<Token> prompt;  // not empty, and shorter than the context
  Sampling sampling;
  int max_tokens = 16;  // lowered to what the context holds; 0 only scores the prompt
  int min_tokens = 0;   // stop tokens are forbidden until the output is this long
  std::vector<Token> stop_tokens;
  std::unique_ptr<Constraint> constraint;
  std::optional<int> logprobs;  // the number of alternatives wanted at each position
  std::optional<int> prompt_logprobs;
  std::string cache_salt;  // jobs share cached prefixes and suffix matches only within one salt
  int priority = 0;        // lower runs first
  // Jobs with one number, other than 0, are one request's and together get one request's share.
  std::uint64_t request = 0;
  int max_draft_depth = std::numeric_limits<int>::max();  // 0 turns speculation off
  bool trace = false;
  bool keep_logits = false;
  // If not empty, the output, whatever the model prefers; max_tokens is at most its length. A round
  // then counts as accepted the drafts that the model would have kept had it been free to choose.
  std::vector<Token> script;
  // Called on the engine's thread. It must not call the engine.
  std::function<void(JobUpdate)> on_update;
};

}  // namespace outrider
