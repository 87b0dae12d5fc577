#include "engine/timing.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "ops/noise.h"

namespace outrider {
namespace {

// Commits `rows` more positions, each a copy of the one a page before it.
void repeat_pages(Scratch& scratch, SequenceState& state, int rows) {
  const std::vector<PageGroup>& groups = state.layout().groups();
  for (int i = 0; i < rows; ++i) {
    const int slot = state.append(state.end_slot() - 1, 0);
    for (int group = 0; group < std::ssize(groups) && slot % kPageTokens == 0; ++group) {
      const auto pages = state.pages(group).subspan(slot / kPageTokens - 1);
      scratch.backend().copy(pages[1].get(), pages[0].get(), groups[group].page_bytes);
    }
  }
  state.commit(state.end_slot() - 1, scratch);
}

}  // namespace

void wait_for(Backend& backend, Matrix result) {
  float first = 0;
  backend.download(&first, result.data, sizeof first);
}

double RowTimer::median_seconds(int rows, int context, int repeats) {
  if (!state_ || state_->length() > context) state_ = store_.new_target_state();
  const auto reserve = [&](int count) {
    if (state_->reserve(state_->length() + count)) return;
    fail("{} tokens do not fit the cache; raise --kv-cache-memory", context + rows);
  };
  while (state_->length() < context) {
    const int count = std::min(context - state_->length(), max_rows_);
    reserve(count);
    extend_context(count);
  }
  reserve(rows);
  std::vector<double> seconds;
  for (int i = 0; i < repeats; ++i) {
    const Stopwatch watch;
    run_drafts(rows);
    seconds.push_back(watch.seconds());
  }
  std::ranges::sort(seconds);
  return seconds[(seconds.size() - 1) / 2];
}

Token RowTimer::next_token() const {
  return static_cast<Token>(scramble(state_->end_slot() + 1) % target_.parts().vocabulary);
}

// Only the first page is computed: a long context at a large model's shapes would take far longer
// than the timing does.
void RowTimer::extend_context(int rows) {
  const int computed = std::clamp(kPageTokens - state_->length(), 0, rows);
  if (computed > 0) {
    Step step;
    for (int i = 0; i < computed; ++i) step.add_certain(*state_, next_token());
    const Scratch::Scope scope(scratch_);
    target_.forward(Pass(scratch_, step));
    state_->commit(state_->end_slot() - 1, scratch_);
  }
  repeat_pages(scratch_, *state_, rows - computed);
}

void RowTimer::run_drafts(int rows) {
  Step step;
  for (int i = 0; i < rows; ++i) step.add_draft(*state_, state_->end_slot() - 1, next_token());
  const Scratch::Scope scope(scratch_);
  const Matrix hidden = target_.forward(Pass(scratch_, step)).hidden;
  wait_for(scratch_.backend(), target_.logits(scratch_, hidden));
  state_->drop_tail();
}

}  // namespace outrider
