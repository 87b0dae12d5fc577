#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "grammar/budget.h"
#include "grammar/schema/decimal.h"

namespace outrider::grammar {

struct Bound {
  Decimal value;
  bool is_exclusive = false;
};

// The numbers of an interval that are multiples of `step` and of none of `avoided_steps`. It holds
// none that a double would round to zero or to infinity.
struct NumberSet {
  Bound low{-largest()};
  Bound high{largest()};
  std::optional<Decimal> step;
  std::vector<Decimal> avoided_steps;
  bool is_integer = false;  // written with digits alone; its step is whole

  static Decimal largest() { return {"17976931348623157", 292}; }
  static NumberSet only(const Decimal& value);
  static NumberSet integers();

  bool is_single() const { return low.value == high.value; }
  bool contains(const Decimal& value) const;
  bool is_empty() const;
  // At most `enough`.
  std::uint32_t count(std::uint32_t enough, Budget& budget) const;

  // The least member above zero that is at least `value`. Where there is no least, one that a
  // double tells from the bound.
  std::optional<Decimal> first_from(Decimal value) const;

  NumberSet mirrored() const;
  NumberSet operator&(const NumberSet& other) const;
  // Sets that together hold all other numbers.
  std::vector<NumberSet> complement() const;
};

}  // namespace outrider::grammar
