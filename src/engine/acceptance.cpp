#include "engine/acceptance.h"

#include <algorithm>

#include "base/error.h"
#include "engine/logprobs.h"

namespace outrider {
namespace {

int last_node(const Verdict& verdict) { return verdict.path.empty() ? 0 : verdict.path.back(); }

int logits_row(const Verdict& verdict, int node) {
  const DraftTree& tree = verdict.sequence->tree;
  return verdict.first_logits + tree.note(node).row - tree.note(0).row;
}

std::span<const float> logits_at(Matrix logits, const Verdict& verdict, int node) {
  return {logits.row(logits_row(verdict, node)), static_cast<std::size_t>(logits.cols)};
}

// One sample for each row of logits. A constraint can only speak of the roots yet.
std::vector<Candidate> sample_every_row(Backend& backend, Matrix logits,
                                        std::span<const Verdict> verdicts) {
  RankingBatch batch;
  for (const Verdict& verdict : verdicts) {
    const Sampler& sampler = verdict.sequence->sampler;
    const DraftTree& tree = verdict.sequence->tree;
    sampler.add_ranking(logits_at(logits, verdict, 0), {}, batch);
    for (int node = 1; node < tree.size(); ++node) {
      if (!tree.note(node).verified) continue;
      const std::span<const float> row = logits_at(logits, verdict, node);
      // A script leaves no chance to sample again.
      if (!verdict.sequence->job.script.empty() && !sampler.is_stop_token(tree[node].token)) {
        sampler.add_ranking(row, tree.path(node), batch);
      } else {
        sampler.add_unconstrained_ranking(row, tree.path(node), batch);
      }
    }
  }
  std::vector<Candidate> samples(batch.rankings.size());
  backend.rank(batch.rankings, samples);
  return samples;
}

std::optional<FinishReason> stop_reason(Sequence& sequence, Token token) {
  if (sequence.sampler.is_stop_token(token)) return FinishReason::kStopToken;
  if (sequence.job.constraint && sequence.job.constraint->advance(token)) {
    return FinishReason::kConstraint;
  }
  return std::nullopt;
}

// Says whether the walk goes on.
bool take_token(Token token, Verdict& verdict) {
  Sequence& sequence = *verdict.sequence;
  if (token == kNoToken) {
    sequence.finish = FinishReason::kError;
    sequence.error =
        "no token can come next: the request's settings forbid them all, or the model's logits "
        "are not finite";
    return false;
  }
  const DraftTree& tree = sequence.tree;
  const auto child = tree.find_child(last_node(verdict), token);
  const bool drafted = child && tree.note(*child).verified;
  sequence.update.tokens.push_back(
      {token, drafted ? tree.note(*child).origin : TokenOrigin::kTarget});
  if (drafted) ++sequence.update.round->accepted;
  if (sequence.output_size() == 0) sequence.first_token_at = sequence.age.seconds();
  sequence.tokens.push_back(token);
  sequence.sampler.record(token);
  sequence.finish = stop_reason(sequence, token);
  if (!settle(sequence) || !drafted || sequence.finish) return false;
  verdict.path.push_back(*child);
  return true;
}

// Takes tokens until the walk ends, or until one must be sampled again under the constraint's mask,
// and says whether one must.
bool walk(std::span<const Candidate> samples, Verdict& verdict) {
  const auto sample = [&] { return samples[logits_row(verdict, last_node(verdict))].token; };
  while (take_token(sample(), verdict)) {
    if (!verdict.sequence->sampler.survives_constraint(sample())) return true;
  }
  return false;
}

int drafts_that_would_be_kept(std::span<const Candidate> samples, const Verdict& verdict) {
  const Sequence& sequence = *verdict.sequence;
  int kept = 0;
  for (int node = 0; kept < sequence.tokens_left(); ++kept) {
    const auto child = sequence.tree.find_child(node, samples[logits_row(verdict, node)].token);
    if (!child || !sequence.tree.note(*child).verified) break;
    if (sequence.sampler.is_stop_token(sequence.tree[*child].token)) return kept + 1;
    node = *child;
  }
  return kept;
}

void follow_script(std::span<const Candidate> samples, Verdict& verdict) {
  Sequence& sequence = *verdict.sequence;
  const int kept = drafts_that_would_be_kept(samples, verdict);
  while (take_token(sequence.job.script[sequence.output_size()], verdict)) continue;
  if (sequence.update.round) sequence.update.round->accepted = kept;
}

void download_logits(Backend& backend, Matrix logits, const Verdict& verdict) {
  JobUpdate& update = verdict.sequence->update;
  update.logits.resize(update.tokens.size() * logits.cols);
  for (std::size_t i = 0; i < update.tokens.size(); ++i) {
    const auto row = logits_at(logits, verdict, i == 0 ? 0 : verdict.path[i - 1]);
    backend.download(&update.logits[i * row.size()], row.data(), row.size_bytes());
  }
}

void add_logprobs(Backend& backend, Matrix logits, std::span<const Verdict> verdicts) {
  std::vector<LogitQuery> queries;
  int most = 0;
  for (const Verdict& verdict : verdicts) {
    const Sequence& sequence = *verdict.sequence;
    if (!sequence.job.logprobs) continue;
    most = std::max(most, *sequence.job.logprobs);
    for (std::size_t i = 0; i < sequence.update.tokens.size(); ++i) {
      queries.push_back({logits_at(logits, verdict, i == 0 ? 0 : verdict.path[i - 1]),
                         sequence.update.tokens[i].token});
    }
  }
  std::vector<PositionLogprobs> results = logprobs_of(backend, queries, most);
  auto result = results.begin();
  for (const Verdict& verdict : verdicts) {
    const std::optional<int> wanted = verdict.sequence->job.logprobs;
    if (!wanted) continue;
    for (OutputToken& output : verdict.sequence->update.tokens) {
      result->top.resize(std::min<std::size_t>(result->top.size(), *wanted));
      output.logprobs = std::move(*result++);
    }
  }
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

void accept(Backend& backend, Matrix logits, std::span<Verdict> verdicts) {
  std::vector<Candidate> samples = sample_every_row(backend, logits, verdicts);
  std::vector<Verdict*> walking;
  for (Verdict& verdict : verdicts) {
    if (verdict.sequence->job.script.empty()) {
      walking.push_back(&verdict);
    } else {
      follow_script(samples, verdict);
    }
  }
  while (true) {
    std::vector<Verdict*> masked;
    RankingBatch batch;
    for (Verdict* verdict : walking) {
      if (!walk(samples, *verdict)) continue;
      masked.push_back(verdict);
      verdict->sequence->sampler.add_ranking(logits_at(logits, *verdict, last_node(*verdict)), {},
                                             batch);
    }
    if (masked.empty()) break;
    std::vector<Candidate> again(masked.size());
    backend.rank(batch.rankings, again);
    for (std::size_t i = 0; i < masked.size(); ++i) {
      samples[logits_row(*masked[i], last_node(*masked[i]))] = again[i];
    }
    walking = std::move(masked);
  }
  add_logprobs(backend, logits, verdicts);
  for (const Verdict& verdict : verdicts) {
    if (verdict.sequence->job.keep_logits) download_logits(backend, logits, verdict);
  }
}

}  // namespace outrider
