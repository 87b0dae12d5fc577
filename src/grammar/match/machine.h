#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "grammar/match/rule.h"
#include "grammar/match/rules.h"
#include "grammar/tables.h"

namespace outrider::grammar {

// Names a set of threads: all the ways in which an output so far can be read.
using State = std::uint32_t;
using ThreadId = std::uint32_t;
constexpr State kDead = 0;

// A frame, and the threads that go on once its rule ends. So stacks are shared, and form a graph.
struct Thread {
  Frame frame;
  State then = kDead;

  bool operator==(const Thread&) const = default;
};

std::uint64_t hash_of(const Frame& frame);
std::uint64_t hash_of(const Thread& thread);

// Runs rules as an automaton that is built as it is used: each state is stored once, and each
// step is worked out once. Any context-free grammar will do. For one thread at a time.
class Machine {
 public:
  // Its functions throw Cancelled once `cancelled` is set, and an Error past the limits.
  explicit Machine(std::stop_token cancelled);

  State start(const Rule* rule);
  State next(State state, std::uint8_t byte) {
    const auto known = steps_.find(paired(state, byte));
    return known ? *known : work_out_next(state, byte);
  }
  State next(State state, std::string_view bytes);
  // Of the threads whose frames `move` moves.
  State next_by(State state, FunctionRef<bool(Frame&)> move);
  bool accepts(State state) const { return state != kDead && sets_[state].front() == kAccept; }

  State state_of(std::vector<ThreadId> threads);
  State unite(State a, State b);
  // Those that wait for a byte.
  std::span<const ThreadId> threads(State state) const {
    return std::span(sets_[state]).subspan(accepts(state));
  }
  Frame frame(ThreadId thread) const { return threads_[thread].frame; }

  // Whether some text ends `state` and does not end `excluded`, which only finitely many do.
  bool can_differ(State state, State excluded);
  // The start of the rule that `make` gives for `written`. It is made once for each `kind`.
  State start_of_made(TextId written, std::uint32_t kind,
                      FunctionRef<const Rule*(const std::string&, Rules&)> make);

  TextId append(TextId text, std::uint8_t byte) { return texts_.add(paired(text, byte + 1)); }
  std::string text(TextId text) const;

  std::size_t bytes() const;

 private:
  friend class Closure;

  static constexpr ThreadId kAccept = 0;
  static constexpr State kAtEnd = 1;  // holds only kAccept

  State work_out_next(State state, std::uint8_t byte);
  State closed(State moved);
  void check_limits() const;

  std::stop_token cancelled_;
  Interner<Thread> threads_;
  Interner<std::vector<ThreadId>> sets_;  // sorted
  Interner<std::uint64_t> texts_;         // a text and one more byte
  Memo steps_;
  Memo closures_;
  Memo made_starts_;
  Memo differences_;
  Rules made_;
  std::size_t other_bytes_ = 0;
  int depth_ = 0;  // of rules that run the machine themselves
};

// Collects the threads that wait for a byte, from some that have just read one. A rule's
// expand() calls it about the frame in hand.
class Closure {
 public:
  explicit Closure(Machine& machine) : machine_(machine) {}

  // The frame can read a byte.
  void wait() { waiting_.push_back(current_); }
  // Goes on at `frame`, which may be another rule's.
  void go(const Frame& frame) { found_.add({frame, found_[current_].then}); }
  // Runs `callee` to its end, and goes on at `then`.
  void call(const Frame& callee, const Frame& then);
  // The rule can end here.
  void finish(TextId written = 0);

  Machine& machine() const { return machine_; }

 private:
  friend class Machine;

  // Marks a `then` that is an index into calls_, since more callers may yet join it.
  static constexpr State kOpen = 1U << 31;

  struct Call {
    std::vector<Thread> callers;
    bool has_ended = false;  // without a byte
    bool is_in_hand = false;
    State settled = kDead;
  };

  State close();
  ThreadId settle(Thread thread);

  Machine& machine_;
  Interner<Thread> found_;
  std::uint32_t current_ = 0;
  std::vector<std::uint32_t> waiting_;
  Interner<Frame> callees_;
  std::vector<Call> calls_;
};

}  // namespace outrider::grammar
