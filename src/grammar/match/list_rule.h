#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "grammar/limits.h"
#include "grammar/match/machine.h"

namespace outrider::grammar {

// When two items of a list count as the same, which they must not be.
enum class Sameness : std::uint8_t { kNever, kText, kJsonValue };

struct List {
  struct Item {
    const Rule* head;            // what is compared
    const Rule* tail = nullptr;  // null if nothing follows it
  };

  std::vector<Item> prefix;  // one for each of the first places
  std::vector<Item> rest;    // the choices at each later place
  std::string separator;
  std::uint32_t min = 0;
  std::uint32_t max = kUnbounded;
  Sameness sameness = Sameness::kNever;
  std::uint32_t distinct = 0;  // each place has at least so many heads that differ
};

// One head of a list that must differ from those before it, which no context-free grammar can say.
// It runs the head's rule beside a rule for the earlier heads, and hands back what was written.
class DistinctRule : public Rule {
 public:
  Frame frame(State head, State excluded) const { return {this, {head, excluded}}; }
  static State head(const Frame& frame) { return frame.at[0]; }
  static State excluded(const Frame& frame) { return frame.at[1]; }

  void expand(const Frame& frame, Closure& closure) const override;
  bool read(Frame& frame, std::uint8_t byte, Machine& machine) const override;
};

// A counted repeat: an array's items, an object's undeclared properties, or a grammar's `{m,n}`.
class ListRule : public Rule {
 public:
  explicit ListRule(List list) : list_(std::move(list)) {}

  // As if `count` items had been written.
  Frame after(std::uint32_t count) const;

  void expand(const Frame& frame, Closure& closure) const override;
  bool read(Frame& frame, std::uint8_t byte, Machine& machine) const override;

 private:
  std::span<const List::Item> choices(std::uint32_t count) const;
  State excluded(const Frame& frame, Machine& machine) const;
  void call_heads(const Frame& frame, Closure& closure) const;

  List list_;
  DistinctRule distinct_;
};

}  // namespace outrider::grammar
