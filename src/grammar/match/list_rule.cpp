#include "grammar/match/list_rule.h"

#include <algorithm>

#include "grammar/match/same_value.h"

namespace outrider::grammar {
namespace {

// Of a list's frame. `written` is the last head, which is not yet among the excluded.
enum Word : std::uint8_t {
  kCount,
  kSeparatorRead,
  kExcluded,
  kTailDue,  // one more than the index of a choice whose head was just written
};

constexpr int kText = 2;  // of a DistinctRule's frame

}  // namespace

void DistinctRule::expand(const Frame& frame, Closure& closure) const {
  const Machine& machine = closure.machine();
  if (!machine.threads(head(frame)).empty()) closure.wait();
  if (machine.accepts(head(frame)) && !machine.accepts(excluded(frame)))
    closure.finish(frame.at[kText]);
}

bool DistinctRule::read(Frame& frame, std::uint8_t byte, Machine& machine) const {
  const State ours = machine.next(head(frame), byte);
  if (ours == kDead) return false;
  const State theirs = machine.next(excluded(frame), byte);
  if (!machine.can_differ(ours, theirs)) return false;
  frame.at = {ours, theirs, machine.append(frame.at[kText], byte)};
  return true;
}

Frame ListRule::after(std::uint32_t count) const {
  // Counts that nothing tells apart are one, so that the machine's states recur.
  if (list_.max == kUnbounded && list_.sameness == Sameness::kNever) {
    count = std::min(count, std::max<std::uint32_t>(
                                {list_.min, static_cast<std::uint32_t>(list_.prefix.size()), 1}));
  }
  return {this, {count}};
}

std::span<const List::Item> ListRule::choices(std::uint32_t count) const {
  if (count >= list_.max) return {};
  return count < list_.prefix.size() ? std::span(&list_.prefix[count], 1) : list_.rest;
}

void ListRule::expand(const Frame& frame, Closure& closure) const {
  const std::uint32_t count = frame.at[kCount];
  if (const std::uint32_t due = frame.at[kTailDue]) {
    Frame next = after(count + 1);
    next.at[kExcluded] = frame.at[kExcluded];
    next.written = frame.written;
    const Rule* tail = choices(count)[due - 1].tail;
    return tail ? closure.call({tail}, next) : closure.go(next);
  }
  if (frame.at[kSeparatorRead] == 0 && count >= list_.min) closure.finish();
  if (choices(count).empty()) return;
  if (count > 0 && frame.at[kSeparatorRead] < list_.separator.size()) return closure.wait();
  call_heads(frame, closure);
}

void ListRule::call_heads(const Frame& frame, Closure& closure) const {
  Machine& machine = closure.machine();
  Frame then{this, {frame.at[kCount], 0, excluded(frame, machine)}};
  for (const List::Item& choice : choices(frame.at[kCount])) {
    ++then.at[kTailDue];
    if (list_.sameness == Sameness::kNever) {
      closure.call({choice.head}, then);
    } else if (const State head = machine.start(choice.head);
               machine.can_differ(head, then.at[kExcluded])) {
      closure.call(distinct_.frame(head, then.at[kExcluded]), then);
    }
  }
}

bool ListRule::read(Frame& frame, std::uint8_t byte, Machine& machine) const {
  if (byte != static_cast<std::uint8_t>(list_.separator[frame.at[kSeparatorRead]++])) return false;
  if (list_.sameness == Sameness::kNever || frame.at[kCount] < list_.distinct) return true;
  return std::ranges::any_of(choices(frame.at[kCount]), [&](const List::Item& choice) {
    return machine.can_differ(machine.start(choice.head), excluded(frame, machine));
  });
}

State ListRule::excluded(const Frame& frame, Machine& machine) const {
  if (frame.written == 0) return frame.at[kExcluded];
  const State last = machine.start_of_made(
      frame.written, static_cast<std::uint32_t>(list_.sameness),
      [&](const std::string& text, Rules& rules) {
        return list_.sameness == Sameness::kText ? rules.literal(text) : same_value(text, rules);
      });
  return machine.unite(frame.at[kExcluded], last);
}

}  // namespace outrider::grammar
