#pragma once

#include <cstdint>
#include <span>

#include "base/token.h"

// How a row of logits becomes a token. Logits are in the back end's memory, the rest the host's.
namespace outrider {

constexpr Token kNoToken = -1;

// s = logit + bias;  s = s > 0 ? s / repetition : s * repetition;  s -= penalty.
struct Adjustment {
  Token token;
  float bias = 0;  // minus infinity forbids the token
  float repetition = 1;
  float penalty = 0;
};

// Applied in this order, to scores divided by the temperature. They do nothing when it is 0.
struct Truncation {
  float min_p = 0;  // keeps tokens at least this likely, relative to the best
  int top_k = 0;    // keeps this many, if set
  float top_p = 1;  // keeps the fewest best tokens whose share of what is left reaches this
};

// A token's key is its adjusted score plus temperature * GumbelNoise(seed, position)(token).
// The largest key is an exact sample, and any model that is given the same noise can guess it.
// Tokens that are masked, truncated or minus infinity have no key. If any logit is NaN or plus
// infinity, masked or not, no token has one.
struct Ranking {
  std::span<const float> logits;
  std::span<const std::uint32_t> allowed;   // bit t % 32 of word t / 32; empty allows all
  std::span<const Adjustment> adjustments;  // ascending tokens; those past `logits` are ignored
  float temperature = 0;
  Truncation truncation;
  std::uint64_t seed = 0;
  int position = 0;
};

struct Candidate {
  Token token = kNoToken;
  float key = 0;
  float logit = 0;  // as the model gave it
};

struct LogitQuery {
  std::span<const float> logits;
  Token token;
};

struct LogitSummary {
  float logit;    // the token's
  float log_sum;  // ln of the sum of exp(logit) over the row
  int rank;       // 1 + the number of larger logits
};

}  // namespace outrider
