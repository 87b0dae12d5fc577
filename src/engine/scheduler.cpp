#include "engine/scheduler.h"

#include <algorithm>
#include <map>

namespace outrider {
namespace {

constexpr int kLeastSeatsPerRequest = 16;
constexpr int kRowsPerOwedRow =
    4;  // the oldest prompt's share, so that short ones cannot starve it

void move(Sequence& sequence, SequenceList& from, SequenceList& to) {
  to.splice(to.end(), from, std::ranges::find(from, sequence.id, &Sequence::id));
  sequence.is_running = !sequence.is_running;
}

// As many as `rows`, up to the next place at which its state is saved.
int prefill_rows(const Sequence& sequence, int rows) {
  const int length = sequence.target.length();
  int end = std::min(sequence.prefill_end(), length + rows);
  for (const int point : sequence.resume_points) {
    if (point > length) end = std::min(end, point);
  }
  return end - length;
}

}  // namespace

// A step's plan as it is made.
struct Scheduler::Turn {
  Precedence precedence;
  int seats_per_request;
  bool admits = true;
  std::map<std::uint64_t, int> admitted;  // by request
  std::vector<Sequence*> prompts;         // running, and ready for more rows
  std::vector<Work> plan;
  Sequence* finished = nullptr;
};

Scheduler::Scheduler(StateStore& store, DraftingPolicy& policy, const EngineOptions& options)
    : store_(store),
      policy_(policy),
      pace_(options),
      max_rows_(options.max_step_rows),
      round_rows_(1 + policy.promised_drafts()),
      // A lone sequence may exceed the step, so that no mix of flags can stop the engine.
      max_running_(std::clamp(max_rows_ / round_rows_, 1, options.max_sequences)),
      seconds_per_level_(options.seconds_per_priority_level) {}

void Scheduler::add(JobId id, Job job, int vocabulary) {
  SequenceList added;
  Sequence& sequence = added.emplace_back(id, std::move(job), vocabulary, store_.new_target_state(),
                                          store_.new_drafter_state());
  sequence.likely_cached = store_.cached_length(sequence);
  waiting_.splice(waiting_.end(), added);
}

SequenceList Scheduler::remove(JobId id) {
  SequenceList removed;
  for (SequenceList* list : {&running_, &waiting_}) {
    const auto found = std::ranges::find(*list, id, &Sequence::id);
    if (found == list->end()) continue;
    has_progressed_ |= found->finish != FinishReason::kError;
    store_.retire(*found);
    removed.splice(removed.end(), *list, found);
  }
  return removed;
}

std::vector<Work> Scheduler::schedule() {
  make_way();
  // One request's choices may take as long as one request's prompt.
  Turn turn{precedence(), std::max(kLeastSeatsPerRequest, pace_.rows({}, 0, false) / round_rows_)};
  plan_decoding(turn);
  if (turn.finished == nullptr) plan_prefill(turn);
  if (turn.finished != nullptr) return {{turn.finished}};
  return std::move(turn.plan);
}

// Frees a seat and memory for the first who waits, at the cost of any that stand worse.
void Scheduler::make_way() {
  while (!waiting_.empty() && !running_.empty()) {
    const Precedence now = precedence();
    const Sequence& first = *std::ranges::min_element(waiting_, {}, now.order());
    Sequence& last = *std::ranges::max_element(running_, {}, now.order());
    if (now.of(last) <= now.of(first) || has_room_for(first)) return;
    preempt(last);
  }
}

void Scheduler::plan_decoding(Turn& turn) {
  std::vector<Sequence*> sequences;
  for (Sequence& sequence : running_) sequences.push_back(&sequence);
  std::ranges::sort(sequences, {}, [order = turn.precedence.order()](const Sequence* each) {
    return order(*each);
  });
  for (Sequence* sequence : sequences) {
    if (!sequence->is_running || !sequence->settle()) continue;
    if (sequence->finish) turn.finished = sequence;
    if (turn.finished != nullptr) return;
    if (sequence->is_decoding()) {
      add_work({sequence}, turn);
    } else {
      turn.prompts.push_back(sequence);
    }
  }
}

// The prompts that may get rows, by standing and then the shortest first.
std::vector<Sequence*> Scheduler::prompts_to_read(const Turn& turn) {
  std::vector<Sequence*> prompts = turn.prompts;
  if (turn.admits && running_.size() < max_running_) {
    for (Sequence& sequence : waiting_) {
      if (turn.precedence.of(sequence).siblings < turn.seats_per_request) {
        prompts.push_back(&sequence);
      }
    }
  }
  std::ranges::sort(prompts, {}, [&](const Sequence* each) {
    return std::tuple(turn.precedence.of(*each), each->rows_to_read(), each->id);
  });
  return prompts;
}

void Scheduler::plan_prefill(Turn& turn) {
  const std::vector<Sequence*> prompts = prompts_to_read(turn);
  Load decoding;
  for (const Work& work : turn.plan) decoding.add(round_rows_, work.sequence->size());
  const int spare = max_rows_ - static_cast<int>(decoding.rows);
  if (prompts.empty() || spare <= 0) return;

  const auto order = turn.precedence.order();
  Sequence& oldest =
      **std::ranges::min_element(prompts, {}, [&](auto* each) { return order(*each); });
  const int context = std::max(oldest.rows_read(), prompts.front()->rows_read());
  const int chunk =
      std::min(spare, pace_.rows(decoding, context, running_.size() + waiting_.size() > 1));

  std::vector<Work> works;
  int rows_left = chunk;
  bool ends_a_prompt = false;
  const auto give = [&](Sequence& sequence, int rows) {
    if (!sequence.is_running && !admit(sequence, turn)) return;
    if (!sequence.settle() || sequence.finish) return;  // a later step sees to it
    if (sequence.is_decoding()) {  // a preempted one, whose every row was cached
      if (std::ranges::count(works, &sequence, &Work::sequence) > 0) return;
      if (rows_left >= round_rows_ || running_.size() == 1) works.push_back({&sequence});
      rows_left -= round_rows_;
      return;
    }
    Work& work = !works.empty() && works.front().sequence == &sequence
                     ? works.front()
                     : works.emplace_back(Work{&sequence});
    rows_left += work.prefill_rows;
    work.prefill_rows = prefill_rows(sequence, work.prefill_rows + rows);
    rows_left -= work.prefill_rows;
    ends_a_prompt |= work.prefill_rows == sequence.rows_to_read();
  };
  give(oldest, std::max(chunk / kRowsPerOwedRow, 1));
  for (Sequence* sequence : prompts) {
    // Where steps are long enough to feel, a first token does not wait for part of another prompt.
    const bool only_delays = ends_a_prompt && chunk < spare && sequence->rows_to_read() > rows_left;
    if (rows_left <= 0 || only_delays) break;
    give(*sequence, rows_left);
  }
  for (const Work& work : works) add_work(work, turn);
}

// Whether another sequence is about to put more of this one's prompt into the prefix cache.
bool Scheduler::awaits_shared_prefix(Sequence& sequence, const Precedence& precedence) const {
  return std::ranges::any_of(running_, [&](const Sequence& other) {
    if (other.is_decoding() || precedence.of(other).level > precedence.of(sequence).level) {
      return false;
    }
    const int length = store_.length_about_to_be_cached(sequence, other);
    sequence.likely_cached = std::max(sequence.likely_cached, length);
    return length > 0;
  });
}

bool Scheduler::admit(Sequence& sequence, Turn& turn) {
  const std::uint64_t request = sequence.job.request;
  const int seats = turn.precedence.of(sequence).siblings + turn.admitted[request];
  if (!turn.admits || (request != 0 && seats >= turn.seats_per_request) ||
      awaits_shared_prefix(sequence, turn.precedence)) {
    return false;
  }
  turn.admits = has_room_for(sequence);  // nobody passes it, or it might never get in
  if (!turn.admits) return false;

  move(sequence, waiting_, running_);
  ++turn.admitted[request];
  store_.restore(sequence);
  if (!sequence.admitted_at) {
    sequence.admitted_at = sequence.age.seconds();
    sequence.cached_tokens = sequence.target.length();
    totals_.prefix_queries += sequence.size();
    totals_.prefix_hits += sequence.cached_tokens;
  }
  return true;
}

bool Scheduler::has_room_for(const Sequence& sequence) const {
  if (running_.empty()) return true;
  if (running_.size() >= max_running_) return false;
  std::size_t bytes = bytes_held() + store_.bytes_needed(sequence);
  for (const Sequence& each : running_) {
    if (each.is_decoding()) continue;
    const std::size_t held = StateStore::bytes_held(each);
    bytes += std::max(store_.bytes_needed(each), held) - held;
  }
  return bytes <= store_.memory().budget();
}

// Finds memory for it, which may send others, or its own sequence, back to wait.
void Scheduler::add_work(const Work& work, Turn& turn) {
  Sequence& sequence = *work.sequence;
  while (sequence.is_running && !reserve(work)) {
    if (running_.size() == 1) {
      StateStore::give_up_drafts(sequence);
      if (reserve(work)) break;
      sequence.fail(Blame::kRequest, "the request does not fit the cache; raise --kv-cache-memory");
      turn.finished = &sequence;
      return;
    }
    Sequence& victim = least_urgent();
    preempt(victim);
    std::erase_if(turn.plan, [&](const Work& each) { return each.sequence == &victim; });
    std::erase(turn.prompts, &victim);
    turn.admits = false;
  }
  if (sequence.is_running) turn.plan.push_back(work);
}

bool Scheduler::reserve(const Work& work) {
  Sequence& sequence = *work.sequence;
  return store_.reserve(sequence, sequence.target.length() + std::max(work.prefill_rows, 1)) &&
         (work.prefill_rows > 0 || policy_.reserve_promised(sequence));
}

Sequence& Scheduler::least_urgent() {
  const Precedence now = precedence();
  return *std::ranges::max_element(running_, {}, now.order());
}

void Scheduler::preempt(Sequence& sequence) {
  store_.retire(sequence);
  sequence.likely_cached = store_.cached_length(sequence);
  move(sequence, running_, waiting_);
  ++totals_.preemptions;
}

void Scheduler::learn(std::span<const Work> plan, const PassTime& pass) {
  pace_.learn(pass.load, pass.seconds);
  for (Sequence& sequence : waiting_) sequence.passed_over += pass.seconds;
  for (Sequence& sequence : running_) {
    if (!sequence.is_decoding() && std::ranges::count(plan, &sequence, &Work::sequence) == 0) {
      sequence.passed_over += pass.seconds;
    }
  }
}

std::vector<Work> Scheduler::start_over() {
  // If all that could be freed has been freed before, in vain, the largest must go.
  const auto largest = std::ranges::max_element(running_, {}, &Sequence::size);
  const Sequence* culprit = has_progressed_ || running_.empty() ? nullptr : &*largest;
  has_progressed_ = false;
  for (Sequence& sequence : running_) StateStore::drop(sequence);
  store_.shrink();

  std::vector<Work> failed;
  while (!running_.empty()) {
    Sequence& sequence = running_.front();
    // Tokens that it took in that step may lack their logprobs, or be unknown to its constraint.
    if (&sequence == culprit || !sequence.update.tokens.empty() || sequence.finish) {
      sequence.fail(Blame::kMemory, "there was not enough memory for this request");
      failed.push_back({&sequence});
    }
    sequence.update = {};
    sequence.likely_cached = 0;
    move(sequence, running_, waiting_);
  }
  return failed;
}

std::size_t Scheduler::bytes_held() const {
  std::size_t bytes = 0;
  for (const Sequence& sequence : running_) bytes += StateStore::bytes_held(sequence);
  return std::min(bytes, store_.memory().bytes_in_use());  // the sum counts shared pages twice
}

void Scheduler::report(EngineStatus& status) const {
  status.running = static_cast<int>(running_.size());
  status.waiting = static_cast<int>(waiting_.size());
  const auto budget = static_cast<double>(store_.memory().budget());
  status.cache_usage = static_cast<double>(store_.memory().bytes_in_use()) / budget;
  status.running_usage = static_cast<double>(bytes_held()) / budget;
  status.preemptions = totals_.preemptions;
  status.prefix_queries = totals_.prefix_queries;
  status.prefix_hits = totals_.prefix_hits;
}

}  // namespace outrider
