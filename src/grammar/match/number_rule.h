#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "grammar/match/rule.h"
#include "grammar/schema/number_set.h"

namespace outrider::grammar {

enum class Notation : std::uint8_t {
  kInteger,
  // A number that can fit only by an exponent has one digit before its point. So under a maximum
  // of 5, an output cannot write 9895 and then owe an "e-3".
  kUsual,
  kAny,
};

// The JSON numbers of a set, judged digit by digit in exact arithmetic.
class NumberRule : public Rule {
 public:
  // `numbers` is not empty.
  NumberRule(const NumberSet& numbers, Notation notation);

  void expand(const Frame& frame, Closure& closure) const override;
  bool read(Frame& frame, std::uint8_t byte, Machine& machine) const override;

 private:
  struct Parts;

  // The sizes of the members of one sign.
  struct Side {
    NumberSet sizes;
    std::optional<Decimal> least;
  };

  bool allows_zero(const Parts& number) const;
  bool is_member(const Parts& number, int exponent) const;
  bool has_member_starting(const Parts& number) const;
  bool has_exponent_starting(const Parts& number) const;

  std::array<Side, 2> sides_;  // positive and negative
  bool has_zero_;
  Notation notation_;
};

}  // namespace outrider::grammar
