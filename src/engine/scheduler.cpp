#include "engine/scheduler.h"

#include <algorithm>

namespace outrider {

Scheduler::Scheduler(StateStore& store, DraftingPolicy& policy, const EngineOptions& options)
    : store_(store),
      policy_(policy),
      max_rows_(options.max_step_rows),
      // A lone sequence may exceed the step, so that no mix of flags can stop the engine.
      max_running_(
          std::clamp(max_rows_ / (1 + policy.promised_drafts()), 1, options.max_sequences)) {}

void Scheduler::enqueue(Queue& queue, std::unique_ptr<Sequence> sequence) {
  const auto urgency = [](const auto& each) { return std::pair(each->job.priority, each->id); };
  const auto place = std::ranges::upper_bound(queue, urgency(sequence), {}, urgency);
  queue.insert(place, std::move(sequence));
}

void Scheduler::add(std::unique_ptr<Sequence> sequence) { enqueue(waiting_, std::move(sequence)); }

std::unique_ptr<Sequence> Scheduler::remove(JobId id) {
  for (Queue* queue : {&running_, &waiting_}) {
    const auto found = std::ranges::find(*queue, id, [](const auto& each) { return each->id; });
    if (found == queue->end()) continue;
    std::unique_ptr<Sequence> sequence = std::move(*found);
    queue->erase(found);
    store_.retire(*sequence);
    return sequence;
  }
  return nullptr;
}

Work Scheduler::next_work(Sequence& sequence, int rows_left) const {
  if (sequence.is_decoding()) return {&sequence};
  const int length = sequence.target.length();
  int end = std::min(sequence.prefill_end(), length + rows_left);
  for (const int point : sequence.resume_points) {
    if (point > length) end = std::min(end, point);
  }
  return {&sequence, end - length};
}

int Scheduler::rows_of(const Work& work) const {
  return work.prefill_rows > 0 ? work.prefill_rows : 1 + policy_.promised_drafts();
}

bool Scheduler::reserve(const Work& work) {
  Sequence& sequence = *work.sequence;
  return store_.reserve(sequence, sequence.target.length() + std::max(work.prefill_rows, 1)) &&
         (work.prefill_rows > 0 || policy_.reserve_promised(sequence));
}

void Scheduler::preempt_last() {
  store_.retire(*running_.back());
  enqueue(waiting_, std::move(running_.back()));
  running_.pop_back();
  ++totals_.preemptions;
}

std::vector<Work> Scheduler::schedule() {
  const auto decoding =
      std::ranges::count_if(running_, [](auto& each) { return each->is_decoding(); });
  int rows_left = max_rows_ - static_cast<int>(decoding) * (1 + policy_.promised_drafts());
  const std::uint64_t preemptions = totals_.preemptions;

  std::vector<Work> plan;
  for (std::size_t i = 0; i < running_.size(); ++i) {
    Sequence& sequence = *running_[i];
    if (!sequence.settle()) continue;
    if (sequence.finish) return {{&sequence}};
    if (!sequence.is_decoding() && rows_left <= 0) continue;
    const Work work = next_work(sequence, rows_left);
    while (i < running_.size() && !reserve(work)) {
      if (running_.size() == 1) {
        StateStore::give_up_drafts(sequence);
        if (reserve(work)) break;
        sequence.finish = FinishReason::kError;
        sequence.error = "the request does not fit the cache; raise --kv-cache-memory";
        return {work};
      }
      preempt_last();
    }
    if (i == running_.size()) break;
    plan.push_back(work);
    rows_left -= work.prefill_rows;
  }
  while (preemptions == totals_.preemptions && !waiting_.empty() && rows_left > 0 &&
         running_.size() < max_running_ && admit_next(rows_left, plan)) {
    rows_left -= rows_of(plan.back());
  }
  return plan;
}

bool Scheduler::admit_next(int rows_left, std::vector<Work>& plan) {
  Sequence& sequence = *waiting_.front();
  const bool alone = running_.empty();
  if (!alone && bytes_held() + store_.bytes_needed(sequence) > store_.memory().budget())
    return false;

  store_.restore(sequence);
  const Work work = next_work(sequence, rows_left);
  const bool fits = (alone || rows_of(work) <= rows_left) && reserve(work);
  if (!fits && !alone) {
    store_.retire(sequence);
    return false;
  }
  if (!sequence.admitted_at) {
    sequence.admitted_at = sequence.age.seconds();
    sequence.cached_tokens = sequence.target.length();
    totals_.prefix_queries += sequence.size();
    totals_.prefix_hits += sequence.cached_tokens;
  }
  enqueue(running_, std::move(waiting_.front()));
  waiting_.erase(waiting_.begin());
  const bool runs = fits && sequence.settle() && !sequence.finish;
  if (runs) plan.push_back(work);  // or else a later step runs it, or reports that it never will
  return runs;
}

std::size_t Scheduler::bytes_held() const {
  std::size_t bytes = 0;
  for (const auto& sequence : running_) bytes += StateStore::bytes_held(*sequence);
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
