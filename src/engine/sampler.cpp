#include "engine/sampler.h"

#include <algorithm>
#include <limits>

namespace outrider {
namespace {

// Both lists ascend by token, and so does the result. A forbidden token stays forbidden.
std::vector<Adjustment> with_biases(std::vector<Adjustment> adjustments,
                                    std::span<const std::pair<Token, float>> biases) {
  if (biases.empty()) return adjustments;
  std::vector<Adjustment> merged;
  merged.reserve(adjustments.size() + biases.size());
  auto next = adjustments.begin();
  for (const auto& [token, bias] : biases) {
    while (next != adjustments.end() && next->token <= token) merged.push_back(*next++);
    if (merged.empty() || merged.back().token != token) merged.push_back({token});
    merged.back().bias += bias;
  }
  merged.insert(merged.end(), next, adjustments.end());
  return merged;
}

}  // namespace

Sampler::Sampler(const Job& job, int vocabulary)
    : job_(job),
      has_penalties_(job.sampling.repetition_penalty != 1 || job.sampling.presence_penalty != 0 ||
                     job.sampling.frequency_penalty != 0) {
  const Sampling& sampling = job.sampling;
  if (sampling.repetition_penalty != 1) {
    for (const Token token : job.prompt) {
      entries_[token].adjustment.repetition = sampling.repetition_penalty;
    }
  }
  if (!sampling.rules->allowed_tokens.empty()) allowed_.resize((vocabulary + 31) / 32);
  for (const Token token : sampling.rules->allowed_tokens)
    allowed_[token / 32] |= 1U << (token % 32);
}

void Sampler::count(Entry& entry) const {
  const Sampling& sampling = job_.sampling;
  entry.adjustment.repetition = sampling.repetition_penalty;
  entry.adjustment.penalty =
      sampling.frequency_penalty * static_cast<float>(++entry.count) + sampling.presence_penalty;
}

void Sampler::record(Token output) {
  output_.push_back(output);
  if (has_penalties_) count(entries_[output]);
}

bool Sampler::is_stop_token(Token token) const {
  return std::ranges::find(job_.stop_tokens, token) != job_.stop_tokens.end();
}

bool Sampler::ends_with(std::span<const Token> drafts, std::span<const Token> ending) const {
  const std::size_t drafted = std::min(drafts.size(), ending.size());
  const std::size_t earlier = ending.size() - drafted;
  return earlier <= output_.size() &&
         std::ranges::equal(drafts.last(drafted), ending.last(drafted)) &&
         std::ranges::equal(std::span(output_).last(earlier), ending.first(earlier));
}

std::vector<Adjustment> Sampler::adjustments(std::span<const Token> drafts) const {
  std::map<Token, Entry> changed;
  const auto change = [&](Token token) -> Entry& {
    const auto known = entries_.find(token);
    return changed.try_emplace(token, known == entries_.end() ? Entry() : known->second)
        .first->second;
  };
  const auto forbid = [&](Token token) {
    change(token).adjustment.bias = -std::numeric_limits<float>::infinity();
  };
  if (has_penalties_) {
    for (const Token token : drafts) count(change(token));
  }
  if (std::ssize(output_) + std::ssize(drafts) < job_.min_tokens) {
    std::ranges::for_each(job_.stop_tokens, forbid);
  }
  for (const std::span<const Token> word : job_.sampling.rules->bad_words) {
    if (!word.empty() && ends_with(drafts, word.first(word.size() - 1))) forbid(word.back());
  }

  std::vector<Adjustment> merged;
  merged.reserve(entries_.size() + changed.size());
  const auto append = [&](const auto& entry) {
    merged.emplace_back(entry.second.adjustment).token = entry.first;
  };
  auto next = entries_.begin();
  for (const auto& entry : changed) {
    for (; next != entries_.end() && next->first <= entry.first; ++next) {
      if (next->first < entry.first) append(*next);
    }
    append(entry);
  }
  std::for_each(next, entries_.end(), append);
  return with_biases(std::move(merged), job_.sampling.rules->logit_bias);
}

std::span<const std::uint32_t> Sampler::constraint_mask(std::span<const Token> drafts) const {
  return job_.constraint ? job_.constraint->allowed(drafts) : std::span<const std::uint32_t>();
}

bool Sampler::is_constrained_after(std::span<const Token> drafts) const {
  return !constraint_mask(drafts).empty();
}

bool Sampler::survives_constraint(Token best) const {
  const auto mask = constraint_mask({});
  if (mask.empty()) return true;
  // Truncation keeps more tokens when the mask has removed others.
  const auto [min_p, top_k, top_p] = job_.sampling.truncation;
  const bool truncates = job_.sampling.temperature > 0 && (min_p > 0 || top_k > 0 || top_p < 1);
  return !truncates && best != kNoToken && is_allowed(mask, best);
}

void Sampler::add_masked(std::span<const float> logits, std::span<const Token> drafts,
                         std::vector<std::uint32_t> mask, RankingBatch& batch) const {
  const Sampling& sampling = job_.sampling;
  batch.rankings.push_back({logits, batch.masks.emplace_back(std::move(mask)),
                            batch.adjustments.emplace_back(adjustments(drafts)),
                            sampling.temperature, sampling.truncation, sampling.seed,
                            static_cast<int>(output_.size() + drafts.size())});
}

void Sampler::add_unconstrained_ranking(std::span<const float> logits,
                                        std::span<const Token> drafts, RankingBatch& batch) const {
  add_masked(logits, drafts, allowed_, batch);
}

void Sampler::add_ranking(std::span<const float> logits, std::span<const Token> drafts,
                          RankingBatch& batch) const {
  const auto constrained = constraint_mask(drafts);
  if (constrained.empty()) return add_unconstrained_ranking(logits, drafts, batch);
  std::vector<std::uint32_t> both(constrained.begin(), constrained.end());
  for (std::size_t i = 0; i < allowed_.size(); ++i) both[i] &= allowed_[i];
  add_masked(logits, drafts, std::move(both), batch);
}

}  // namespace outrider
