#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/prefill_chunk.h"

namespace outrider {
namespace {

void move(Sequence& sequence, SequenceList& from, SequenceList& to) {
  to.splice(to.end(), from, std::ranges::find(from, sequence.id, &Sequence::id));
  sequence.is_running = !sequence.is_running;
}

std::vector<Sequence*> pointers_to(SequenceList& sequences) {
  std::vector<Sequence*> pointers;
  for (Sequence& sequence : sequences) pointers.push_back(&sequence);
  return pointers;
}

}  // namespace

// A step's plan as it is made.
struct Scheduler::Turn {
  Precedence precedence;
  int seats_per_request;
  bool admits = true;
  const Sequence* first_in_line = nullptr;  // of those that waited when it began
  std::vector<Sequence*> prompts;           // that want rows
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
    store_.retire(*found);
    removed.splice(removed.end(), *list, found);
  }
  return removed;
}

std::vector<Work> Scheduler::schedule() {
  make_way();
  row_limit_ = max_rows_;
  Turn turn{precedence(), seats_per_request()};
  plan_decoding(turn);
  if (turn.finished == nullptr) plan_prefill(turn);
  if (turn.finished != nullptr) return {{turn.finished}};
  return std::move(turn.plan);
}

// One request's choices may take as long as one request's prompt.
int Scheduler::seats_per_request() const {
  constexpr int kLeastSeats = 16;
  return std::max(kLeastSeats, pace_.rows({}, 0, false) / round_rows_);
}

// Those that wait, and whose requests do not yet have their share of the seats.
std::vector<Sequence*> Scheduler::candidates(const Precedence& now) {
  std::vector<Sequence*> sequences = pointers_to(waiting_);
  std::erase_if(sequences, [&, seats = seats_per_request()](const Sequence* each) {
    return now.of(*each).siblings >= seats;
  });
  return sequences;
}

// Frees a seat and memory for the first in line, at the cost of any that stand worse.
void Scheduler::make_way() {
  while (!waiting_.empty() && !running_.empty()) {
    const Precedence now = precedence();
    const std::vector<Sequence*> line = candidates(now);
    if (line.empty()) return;
    const Sequence* first = std::ranges::min(line, {}, now.by_standing());
    Sequence& last = least_urgent(now);
    if (now.of(last) <= now.of(*first) || has_room_for({first})) return;
    preempt(last);
  }
}

void Scheduler::plan_decoding(Turn& turn) {
  std::vector<Sequence*> sequences = pointers_to(running_);
  std::ranges::sort(sequences, {}, turn.precedence.by_standing());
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

// The shortest requests go first. So that they cannot starve the oldest prompt, it is owed half of
// any step that follows one without it.
void Scheduler::plan_prefill(Turn& turn) {
  Load decoding;
  for (const Work& work : turn.plan) decoding.add(round_rows_, work.sequence->size());
  const int spare = max_rows_ - static_cast<int>(decoding.rows);
  if (turn.admits && running_.size() < max_running_) line_up(turn);
  if (turn.prompts.empty() || spare <= 0) return;

  std::ranges::sort(turn.prompts, {}, turn.precedence.by_rows_to_read());
  Sequence& oldest = *std::ranges::min(turn.prompts, {}, turn.precedence.by_standing());
  const int context = std::max(oldest.rows_read(), turn.prompts.front()->rows_read());
  const bool is_shared = running_.size() + waiting_.size() > 1;
  const int rows = std::min(spare, pace_.rows(decoding, context, is_shared));

  PrefillChunk chunk(rows);
  if (Sequence* reader = find_reader(oldest, turn); reader && reader->missed_last_step) {
    chunk.give(*reader, std::max(rows / 2, 1));
  }
  for (Sequence* sequence : turn.prompts) {
    if (chunk.rows_left() == 0) break;
    // Where steps are long enough to feel, a first token does not wait for part of another prompt.
    if (rows < spare && chunk.ends_a_prompt() && rows_to_read(*sequence) > chunk.rows_left()) break;
    if (Sequence* reader = find_reader(*sequence, turn)) chunk.give(*reader, chunk.rows_left());
  }
  for (const Work& work : chunk.works()) add_work(work, turn);
  // Drafts must keep to the step's time too, or they would slow the prompt and lengthen the gap.
  if (rows < spare && !chunk.works().empty()) {
    constexpr int kRowsPerDraft = 24;
    row_limit_ = std::min(max_rows_, max_rows_ - spare + rows + rows / kRowsPerDraft);
  }
}

void Scheduler::line_up(Turn& turn) {
  const std::vector<Sequence*> line = candidates(turn.precedence);
  if (line.empty()) return;
  turn.first_in_line = std::ranges::min(line, {}, turn.precedence.by_standing());
  turn.prompts.insert(turn.prompts.end(), line.begin(), line.end());
}

// By what the prefix cache holds now.
int Scheduler::rows_to_read(Sequence& sequence) const {
  if (!sequence.is_running) sequence.likely_cached = store_.cached_length(sequence);
  return sequence.rows_to_read();
}

// Who is to have this prompt's rows: itself, admitted if need be, or another that is reading the
// same tokens. Null if neither can use them in this step.
Sequence* Scheduler::find_reader(Sequence& sequence, Turn& turn) {
  Sequence* reader = &sequence;
  if (!sequence.is_running) {
    const auto other = std::ranges::find_if(
        running_, [&](Sequence& each) { return store_.enlist_reader(each, sequence); });
    if (other != running_.end()) {
      reader = &*other;
    } else if (may_admit(sequence, turn)) {
      admit(sequence);
      turn.precedence.count_as_running(sequence);
    }
  }
  // One that was preempted may find all its rows cached, and decodes from the next step on.
  const bool can_read =
      reader->is_running && !reader->is_decoding() && reader->settle() && !reader->finish;
  return can_read ? reader : nullptr;
}

bool Scheduler::may_admit(const Sequence& sequence, Turn& turn) const {
  const Standing standing = turn.precedence.of(sequence);
  if (!turn.admits || standing.siblings >= turn.seats_per_request) return false;
  const Sequence& first = *turn.first_in_line;
  // If it took the room of one that stands better, the next step would preempt it.
  if (!first.is_running && standing > turn.precedence.of(first)) {
    return has_room_for({&first, &sequence});
  }
  turn.admits = has_room_for({&sequence});  // nobody passes it, or it might never get in
  return turn.admits;
}

void Scheduler::admit(Sequence& sequence) {
  move(sequence, waiting_, running_);
  store_.restore(sequence);
  if (sequence.admitted_at) return;
  sequence.admitted_at = sequence.age.seconds();
  sequence.cached_tokens = sequence.target.length();
  totals_.prefix_queries += sequence.size();
  totals_.prefix_hits += sequence.cached_tokens;
}

bool Scheduler::has_room_for(std::initializer_list<const Sequence*> newcomers) const {
  const std::size_t count = running_.size() + newcomers.size();
  if (count == 1) return true;
  if (count > max_running_) return false;
  std::size_t bytes = bytes_held();
  for (const Sequence* each : newcomers) bytes += store_.bytes_needed(*each);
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
    Sequence& victim = least_urgent(precedence());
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

Sequence& Scheduler::least_urgent(const Precedence& now) {
  return *std::ranges::max(pointers_to(running_), {}, now.by_standing());
}

void Scheduler::preempt(Sequence& sequence) {
  store_.retire(sequence);
  sequence.likely_cached = store_.cached_length(sequence);
  move(sequence, running_, waiting_);
  ++totals_.preemptions;
}

void Scheduler::learn(std::span<const Work> plan, const PassTime& pass) {
  pace_.learn(pass.load, pass.seconds);
  for (SequenceList* list : {&running_, &waiting_}) {
    for (Sequence& sequence : *list) {
      sequence.missed_last_step =
          !sequence.is_running ||
          (!sequence.is_decoding() && std::ranges::count(plan, &sequence, &Work::sequence) == 0);
      if (sequence.missed_last_step) sequence.passed_over += pass.seconds;
    }
  }
}

std::vector<Work> Scheduler::start_over() {
  // The largest is the likeliest cause. It gets one more try, with the cache out of its way.
  const auto largest = std::ranges::max_element(running_, {}, &Sequence::size);
  const bool is_repeat = !running_.empty() && std::exchange(largest->has_run_short, true);
  const Sequence* culprit = is_repeat ? &*largest : nullptr;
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
