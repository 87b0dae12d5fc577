#include "engine/sampler.h"

#include <algorithm>
#include <limits>

namespace outrider {

Sampler::Sampler(const Job& job, int vocabulary)
    : job_(job),
      has_penalties_(job.sampling.repetition_penalty != 1 || job.sampling.presence_penalty != 0 ||
                     job.sampling.frequency_penalty != 0) {
  const Sampling& sampling = job.sampling;
  for (const auto& [token, bias] : sampling.logit_bias) entries_[token].adjustment.bias = bias;
  if (sampling.repetition_penalty != 1) {
    for (const Token token : job.prompt) {
      entries_[token].adjustment.repetition = sampling.repetition_penalty;
    }
  }
  if (!sampling.allowed_tokens.empty()) allowed_.resize((vocabulary + 31) / 32);
  for (const Token token : sampling.allowed_tokens) allowed_[token / 32] |= 1U << (token % 32);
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
  for (const std::span<const Token> word : job_.sampling.bad_words) {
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
  return merged;
}

std::vector<std::uint32_t> Sampler::mask(std::span<const Token> drafts) const {
  const auto constrained =
      job_.constraint ? job_.constraint->allowed(drafts) : std::span<const std::uint32_t>();
  if (constrained.empty()) return allowed_;
  std::vector<std::uint32_t> both(constrained.begin(), constrained.end());
  for (std::size_t i = 0; i < allowed_.size(); ++i) both[i] &= allowed_[i];
  return both;
}

void Sampler::add_ranking(std::span<const float> logits, std::span<const Token> drafts,
                          RankingBatch& batch) const {
  const Sampling& sampling = job_.sampling;
  batch.rankings.push_back({logits, batch.masks.emplace_back(mask(drafts)),
                            batch.adjustments.emplace_back(adjustments(drafts)),
                            sampling.temperature, sampling.truncation, sampling.seed,
                            static_cast<int>(output_.size() + drafts.size())});
}

}  // namespace outrider
