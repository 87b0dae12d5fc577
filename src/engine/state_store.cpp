#include "engine/state_store.h"

#include <algorithm>
#include <new>

namespace outrider {
namespace {

constexpr int kMaxResumePoints = 128;
// A chat's prompt ends with a few tokens, such as <think>, that its next turn leaves out.
constexpr int kVolatilePromptEnd = 8;

int page_start(int position) { return std::max(position, 0) / kPageTokens * kPageTokens; }

// The last token is always run, for its logits; all are, to score a prompt.
std::span<const Token> restorable(const Sequence& sequence) {
  const bool scores_prompt = sequence.job.prompt_logprobs && sequence.output_size() == 0;
  return std::span(sequence.tokens).first(scores_prompt ? 0 : sequence.size() - 1);
}

}  // namespace

StateStore::StateStore(Backend& backend, const Target& target, const Drafter* drafter,
                       const EngineOptions& options)
    : target_(target),
      drafter_(drafter),
      drafter_context_(drafter == nullptr ? 0
                                          : std::min(drafter->needs().max_context,
                                                     options.speculation.drafter_context.value_or(
                                                         std::numeric_limits<int>::max()))),
      max_step_rows_(options.max_step_rows),
      memory_(backend, options.state_bytes, [this] { return evict(); }) {
  if (!options.prefix_caching) return;
  target_cache_ = std::make_unique<PrefixCache>(target.layout(), memory_, clock_, kMaxResumePoints);
  if (drafter == nullptr) return;
  drafter_cache_ =
      std::make_unique<PrefixCache>(drafter->layout(), memory_, clock_, kMaxResumePoints);
}

std::optional<SequenceState> StateStore::new_drafter_state() {
  if (drafter_ == nullptr) return std::nullopt;
  return SequenceState(drafter_->layout(), memory_);
}

bool StateStore::drafter_follows(const Sequence& sequence) const {
  return drafter_reads_taps() && drafter_covers(sequence.size()) &&
         sequence.drafter->length() == sequence.target.length();
}

int StateStore::cached_length(const Sequence& sequence) const {
  if (!target_cache_) return 0;
  const auto lengths =
      target_cache_->match(sequence.job.cache_salt, restorable(sequence)).resumable;
  return lengths.empty() ? 0 : lengths.back();
}

bool StateStore::enlist_reader(Sequence& reader, const Sequence& waiting) const {
  if (!target_cache_ || reader.is_decoding()) return false;
  if (reader.job.cache_salt != waiting.job.cache_salt) return false;
  const std::span<const Token> own = restorable(waiting);
  const auto parting =
      std::ranges::mismatch(own, std::span(reader.tokens).first(reader.prefill_end())).in1;
  const int shared = page_start(static_cast<int>(parting - own.begin()));
  if (shared <= std::max(reader.target.length(), waiting.likely_cached)) return false;
  std::vector<int>& points = reader.resume_points;  // empty if every page is saved
  if (!points.empty() && std::ranges::count(points, shared) == 0) points.push_back(shared);
  return true;
}

void StateStore::restore(Sequence& sequence) {
  sequence.resume_points.clear();
  if (!target_cache_) return;
  const std::string& salt = sequence.job.cache_salt;
  const auto tokens = restorable(sequence);
  const PrefixCache::Match match = target_cache_->match(salt, tokens);
  const std::vector<int> of_drafter = drafter_cache_ && drafter_covers(sequence.size())
                                          ? drafter_cache_->match(salt, tokens).resumable
                                          : std::vector<int>();

  // A drafter's rows cannot be rebuilt from the target's cache, so both resume at one place.
  const bool together = drafter_follows(sequence);
  std::vector<int> lengths = match.resumable;
  if (together) {
    std::erase_if(lengths, [&](int n) { return !std::ranges::binary_search(of_drafter, n); });
  }
  if (!lengths.empty() &&
      target_cache_->restore(salt, tokens.first(lengths.back()), sequence.target) && together &&
      !drafter_cache_->restore(salt, tokens.first(lengths.back()), *sequence.drafter)) {
    sequence.target.clear();
  }
  if (!together && !of_drafter.empty()) {
    drafter_cache_->restore(salt, tokens.first(of_drafter.back()), *sequence.drafter);
  }

  const bool needs_points = target_.layout().needs_resume_points() ||
                            (drafter_ != nullptr && drafter_->layout().needs_resume_points());
  if (!needs_points) return;
  const int prompt = static_cast<int>(sequence.job.prompt.size());
  // Where it leaves the others, the next sequence may too.
  sequence.resume_points = {match.shared, page_start(prompt - kVolatilePromptEnd),
                            page_start(prompt - 1)};
}

bool StateStore::reserve(Sequence& sequence, int slots) {
  return sequence.target.reserve(slots) &&
         (!drafter_follows(sequence) || sequence.drafter->reserve(slots));
}

void StateStore::give_up_drafts(Sequence& sequence) {
  sequence.job.max_draft_depth = 0;
  if (sequence.drafter) sequence.drafter->clear();
}

void StateStore::save(const Sequence& sequence) {
  const std::string& salt = sequence.job.cache_salt;
  if (target_cache_) target_cache_->save(salt, sequence.tokens, sequence.target);
  if (drafter_cache_) drafter_cache_->save(salt, sequence.tokens, *sequence.drafter);
}

void StateStore::retire(Sequence& sequence) {
  const std::string& salt = sequence.job.cache_salt;
  try {
    if (target_cache_) target_cache_->retire(salt, sequence.tokens, sequence.target);
    if (drafter_cache_) drafter_cache_->retire(salt, sequence.tokens, *sequence.drafter);
  } catch (const std::bad_alloc&) {
    forget();  // what was half inserted, too
  }
  drop(sequence);
}

void StateStore::drop(Sequence& sequence) {
  sequence.target.clear();
  if (sequence.drafter) sequence.drafter->clear();
}

void StateStore::forget() {
  if (target_cache_) target_cache_->clear();
  if (drafter_cache_) drafter_cache_->clear();
}

void StateStore::shrink() {
  forget();
  memory_.shrink();
}

bool StateStore::evict() {
  PrefixCache* oldest = nullptr;
  for (PrefixCache* cache : {target_cache_.get(), drafter_cache_.get()}) {
    if (cache == nullptr || !cache->oldest_use()) continue;
    if (oldest == nullptr || *cache->oldest_use() < *oldest->oldest_use()) oldest = cache;
  }
  if (oldest != nullptr) oldest->evict_oldest();
  return oldest != nullptr;
}

std::size_t StateStore::bytes_needed(const Sequence& sequence) const {
  const int tokens = sequence.size() + 1;
  return target_.layout().sequence_bytes(tokens, max_step_rows_) +
         (drafter_covers(tokens) ? drafter_->layout().sequence_bytes(tokens, max_step_rows_) : 0);
}

std::size_t StateStore::bytes_held(const Sequence& sequence) {
  return sequence.target.bytes() + (sequence.drafter ? sequence.drafter->bytes() : 0);
}

}  // namespace outrider
