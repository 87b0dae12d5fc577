#include "engine/scripted_output.h"

namespace outrider {
namespace {

int drafts_that_would_be_kept(std::span<const Candidate> samples, const Verdict& verdict) {
  const Sequence& sequence = *verdict.sequence;
  int kept = 0;
  for (int node = 0; kept < sequence.tokens_left(); ++kept) {
    const Token sample = samples[verdict.row_after(node)].token;
    const auto child = sequence.tree.find_verified_child(node, sample);
    if (!child) break;
    if (sequence.sampler.is_stop_token(sample)) return kept + 1;
    node = *child;
  }
  return kept;
}

}  // namespace

void follow_script(std::span<const Candidate> samples, Verdict& verdict) {
  Sequence& sequence = *verdict.sequence;
  const int kept = drafts_that_would_be_kept(samples, verdict);
  while (verdict.take(sequence.job.script[sequence.output_size()])) continue;
  if (sequence.update.round) sequence.update.round->accepted = kept;
}

}  // namespace outrider
