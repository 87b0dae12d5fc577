#include "engine/acceptance.h"

#include <algorithm>

#include "base/error.h"

namespace outrider {
namespace {

std::span<const float> logits_at(Matrix logits, const Verdict& verdict) {
  const DraftTree& tree = verdict.sequence->tree;
  const int offset =
      verdict.path.empty() ? 0 : tree.note(verdict.path.back()).row - tree.note(0).row;
  return {logits.row(verdict.first_logits + offset), static_cast<std::size_t>(logits.cols)};
}

std::optional<FinishReason> stop_reason(Sequence& sequence, Token token) {
  if (sequence.sampler.is_stop_token(token)) return FinishReason::kStopToken;
  if (sequence.job.constraint && sequence.job.constraint->advance(token)) {
    return FinishReason::kConstraint;
  }
  return std::nullopt;
}

// Says whether the walk goes on.
bool take_token(Backend& backend, std::span<const float> logits, Token token, Verdict& verdict) {
  Sequence& sequence = *verdict.sequence;
  if (token == kNoToken) {
    sequence.finish = FinishReason::kError;
    sequence.error =
        "no token can come next: the request's settings forbid them all, or the model's logits "
        "are not finite";
    return false;
  }
  const DraftTree& tree = sequence.tree;
  const auto child = tree.find_child(verdict.path.empty() ? 0 : verdict.path.back(), token);
  const bool drafted = child && tree.note(*child).verified;
  OutputToken& output = sequence.update.tokens.emplace_back(
      OutputToken{token, drafted ? tree.note(*child).origin : TokenOrigin::kTarget});
  if (const auto count = sequence.job.logprobs) {
    output.logprobs = logprobs_of(backend, logits, token, *count);
  }
  if (drafted) ++sequence.update.round->accepted;
  if (sequence.output_size() == 0) sequence.first_token_at = sequence.age.seconds();
  sequence.tokens.push_back(token);
  sequence.sampler.record(token);
  sequence.finish = stop_reason(sequence, token);
  if (!settle(sequence) || !drafted || sequence.finish) return false;
  verdict.path.push_back(*child);
  return true;
}

}  // namespace

bool settle(Sequence& sequence) {
  using enum Constraint::Status;
  if (sequence.finish || sequence.job.max_tokens == 0) return true;
  try {
    const auto status = sequence.job.constraint ? sequence.job.constraint->status() : kReady;
    if (status == kBusy) return false;
    if (sequence.tokens_left() == 0) sequence.finish = FinishReason::kLength;
    if (status == kEnded) sequence.finish = FinishReason::kConstraint;
  } catch (const Error& error) {
    sequence.finish = FinishReason::kError;
    sequence.error = error.what();
  }
  return true;
}

PositionLogprobs logprobs_of(Backend& backend, std::span<const float> logits, Token token,
                             int alternatives) {
  const LogitQuery query{logits, token};
  LogitSummary summary;
  backend.summarize({&query, 1}, {&summary, 1});
  PositionLogprobs result{{token, summary.logit - summary.log_sum, summary.rank}};
  if (alternatives == 0) return result;

  const Ranking raw{logits};
  std::vector<Candidate> best(std::min<std::size_t>(alternatives, logits.size()));
  backend.rank({&raw, 1}, best);
  for (const Candidate& candidate : best) {
    if (candidate.token == kNoToken) break;
    const int rank = static_cast<int>(result.top.size()) + 1;
    result.top.push_back({candidate.token, candidate.logit - summary.log_sum, rank});
  }
  return result;
}

void accept(Backend& backend, Matrix logits, std::span<Verdict> verdicts) {
  std::vector<Verdict*> walking;
  for (Verdict& verdict : verdicts) walking.push_back(&verdict);
  while (!walking.empty()) {
    RankingBatch batch;
    for (const Verdict* verdict : walking) {
      verdict->sequence->sampler.add_ranking(logits_at(logits, *verdict), {}, batch);
    }
    std::vector<Candidate> samples(walking.size());
    backend.rank(batch.rankings, samples);
    std::vector<Verdict*> onward;
    for (std::size_t i = 0; i < walking.size(); ++i) {
      if (take_token(backend, batch.rankings[i].logits, samples[i].token, *walking[i])) {
        onward.push_back(walking[i]);
      }
    }
    walking = std::move(onward);
  }
}

}  // namespace outrider
