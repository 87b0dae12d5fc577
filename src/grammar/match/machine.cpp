#include "grammar/match/machine.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "grammar/budget.h"
#include "grammar/limits.h"

namespace outrider::grammar {
namespace {

constexpr std::size_t kBytesPerThread = 2 * sizeof(Thread);
constexpr std::size_t kBytesPerSet = 80;
constexpr std::size_t kBytesPerText = 24;
constexpr std::size_t kBytesPerMadeByte = 128;

void sort_threads(std::vector<ThreadId>& threads) {
  std::ranges::sort(threads);
  threads.erase(std::ranges::unique(threads).begin(), threads.end());
}

}  // namespace

std::uint64_t hash_of(const Frame& frame) {
  const std::uint64_t hash =
      mixed(reinterpret_cast<std::uintptr_t>(frame.rule), paired(frame.at[0], frame.at[1]));
  return mixed(mixed(hash, paired(frame.at[2], frame.at[3])), frame.written);
}

std::uint64_t hash_of(const Thread& thread) { return mixed(hash_of(thread.frame), thread.then); }

Machine::Machine(std::stop_token cancelled) : cancelled_(std::move(cancelled)) {
  threads_.add({});
  sets_.add({});
  sets_.add({kAccept});
  texts_.add(0);
}

std::size_t Machine::bytes() const {
  return threads_.size() * kBytesPerThread + sets_.size() * kBytesPerSet +
         texts_.size() * kBytesPerText + steps_.bytes() + closures_.bytes() + differences_.bytes() +
         other_bytes_;
}

void Machine::check_limits() const {
  if (cancelled_.stop_requested()) throw Cancelled();
  if (bytes() > kMaxMatcherBytes) fail("the grammar is too ambiguous");
}

State Machine::state_of(std::vector<ThreadId> threads) {
  if (threads.empty()) return kDead;
  sort_threads(threads);
  const std::size_t bytes = threads.capacity() * sizeof(ThreadId);
  const State first_new = sets_.size();
  const State state = sets_.add(std::move(threads));
  if (state == first_new) other_bytes_ += bytes;
  return state;
}

State Machine::unite(State a, State b) {
  if (a == kDead || b == kDead) return a + b;
  std::vector<ThreadId> threads = sets_[a];
  threads.insert(threads.end(), sets_[b].begin(), sets_[b].end());
  return state_of(std::move(threads));
}

State Machine::start(const Rule* rule) {
  if (++depth_ > kMaxDistinctDepth) fail("the grammar nests too deep");
  const State state = closed(state_of({threads_.add({{rule}, kAtEnd})}));
  --depth_;
  return state;
}

State Machine::start_of_made(TextId written, std::uint32_t kind,
                             FunctionRef<const Rule*(const std::string&, Rules&)> make) {
  if (const auto known = made_starts_.find(paired(written, kind))) return *known;
  const std::string source = text(written);
  other_bytes_ += source.size() * kBytesPerMadeByte;
  return made_starts_.keep(paired(written, kind), start(make(source, made_)));
}

State Machine::next(State state, std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size() && state != kDead; ++i) {
    state = next(state, static_cast<std::uint8_t>(bytes[i]));
  }
  return state;
}

State Machine::work_out_next(State state, std::uint8_t byte) {
  if (++depth_ > kMaxDistinctDepth) fail("the output nests too deep");
  const State reached =
      next_by(state, [&](Frame& frame) { return frame.rule->read(frame, byte, *this); });
  --depth_;
  return steps_.keep(paired(state, byte), reached);
}

State Machine::next_by(State state, FunctionRef<bool(Frame&)> move) {
  check_limits();
  std::vector<ThreadId> moved;
  for (const ThreadId id : threads(state)) {
    Thread thread = threads_[id];
    if (move(thread.frame)) moved.push_back(threads_.add(thread));
  }
  return closed(state_of(std::move(moved)));
}

// Many bytes move the same threads in the same way, and so share this work.
State Machine::closed(State moved) {
  if (moved == kDead) return kDead;
  if (const auto known = closures_.find(moved)) return *known;
  Closure closure(*this);
  for (const ThreadId id : sets_[moved]) closure.found_.add(threads_[id]);
  return closures_.keep(moved, closure.close());
}

bool Machine::can_differ(State state, State excluded) {
  if (state == kDead || excluded == kDead) return state != kDead;
  if (const auto known = differences_.find(paired(state, excluded))) return *known;
  Interner<std::uint64_t> pairs;
  pairs.add(paired(state, excluded));
  const auto differs_at = [&](State ours, State theirs) {
    if (accepts(ours) && !accepts(theirs)) return true;
    for (int i = 0; i < 256; ++i) {
      const auto byte = static_cast<std::uint8_t>(' ' + i);  // the likely ones first
      const State ours_next = next(ours, byte);
      if (ours_next == kDead) continue;
      const State theirs_next = next(theirs, byte);
      if (theirs_next == kDead) return true;
      const std::uint64_t pair = paired(ours_next, theirs_next);
      const auto known = differences_.find(pair);
      if (known && *known) return true;
      if (!known) pairs.add(pair);
    }
    return false;
  };
  for (std::uint32_t i = 0; i < pairs.size(); ++i) {
    if (differs_at(pairs[i] >> 32, static_cast<State>(pairs[i])))
      return differences_.keep(pairs[0], true);
  }
  for (std::uint32_t i = 0; i < pairs.size(); ++i) differences_.keep(pairs[i], false);
  return false;
}

std::string Machine::text(TextId text) const {
  std::string bytes;
  for (; text != 0; text = texts_[text] >> 32) bytes += static_cast<char>(texts_[text] - 1);
  std::ranges::reverse(bytes);
  return bytes;
}

void Closure::call(const Frame& callee, const Frame& then) {
  const std::uint32_t index = callees_.add(callee);
  if (index == calls_.size()) {
    calls_.emplace_back();
    found_.add({callee, kOpen | index});
  }
  calls_[index].callers.push_back({then, found_[current_].then});
  if (calls_[index].has_ended) go(then);
}

void Closure::finish(TextId written) {
  const State then = found_[current_].then;
  if (then & kOpen) {
    Call& call = calls_[then & ~kOpen];
    if (std::exchange(call.has_ended, true)) return;
    for (const Thread& caller : call.callers) found_.add(caller);
    return;
  }
  for (const ThreadId id : machine_.sets_[then]) {
    Thread caller = machine_.threads_[id];
    if (written != 0) caller.frame.written = written;
    found_.add(caller);
  }
}

State Closure::close() {
  constexpr std::size_t kMaxFound = kMaxMatcherBytes / kBytesPerThread / 4;
  for (; current_ < found_.size(); ++current_) {
    if (found_.size() > kMaxFound) fail("the grammar is too ambiguous");
    const Frame frame = found_[current_].frame;
    if (frame.rule) {
      frame.rule->expand(frame, *this);
    } else {
      wait();  // kAccept
    }
  }
  for (std::uint32_t& thread : waiting_) thread = settle(found_[thread]);
  return machine_.state_of(std::move(waiting_));
}

ThreadId Closure::settle(Thread thread) {
  if (thread.then & kOpen) {
    Call& call = calls_[thread.then & ~kOpen];
    if (call.settled == kDead && call.is_in_hand) {
      call.settled = machine_.sets_.append({});  // left recursion: the set is among its own callers
    } else if (call.settled == kDead) {
      call.is_in_hand = true;
      std::vector<ThreadId> callers;
      for (const Thread& caller : call.callers) callers.push_back(settle(caller));
      if (call.settled == kDead) {
        call.settled = machine_.state_of(std::move(callers));
      } else {
        sort_threads(callers);
        machine_.sets_[call.settled] = std::move(callers);
      }
    }
    thread.then = call.settled;
  }
  return machine_.threads_.add(thread);
}

}  // namespace outrider::grammar
