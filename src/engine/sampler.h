#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "engine/job.h"
#include "ops/scores.h"

namespace outrider {

// Rankings for one call of Backend::rank, with the memory that they point to.
struct RankingBatch {
  std::vector<Ranking> rankings;
  std::vector<std::vector<Adjustment>> adjustments;
  std::vector<std::vector<std::uint32_t>> masks;
};

// Turns a job's settings and history into the Ranking of a row of logits. Target and drafter get
// the same processors and the same noise, which is what makes drafts right at any temperature.
class Sampler {
 public:
  Sampler(const Job& job, int vocabulary);  // the job outlives it

  void record(Token output);
  bool is_stop_token(Token token) const;

  // Ranks the token that follows the output so far and then `drafts`, which count as output.
  void add_ranking(std::span<const float> logits, std::span<const Token> drafts,
                   RankingBatch& batch) const;

 private:
  struct Entry {
    Adjustment adjustment;
    int count = 0;  // in the output
  };

  void count(Entry& entry) const;
  std::vector<Adjustment> adjustments(std::span<const Token> drafts) const;
  std::vector<std::uint32_t> mask(std::span<const Token> drafts) const;
  bool ends_with(std::span<const Token> drafts, std::span<const Token> ending) const;

  const Job& job_;
  bool has_penalties_;
  std::vector<Token> output_;
  std::map<Token, Entry> entries_;  // every token with a bias or a penalty
  std::vector<std::uint32_t> allowed_;
};

inline bool is_allowed(std::span<const std::uint32_t> mask, Token token) {
  return mask.empty() || (mask[token / 32] >> (token % 32) & 1) != 0;
}

}  // namespace outrider
