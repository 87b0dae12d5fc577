#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace outrider::grammar {

// An exact decimal number.
class Decimal {
 public:
  Decimal() = default;
  // `digits` times ten to the `exponent`.
  Decimal(std::string_view digits, int exponent, bool is_negative = false);

  // `text` is a JSON number.
  static Decimal parse(std::string_view text);
  // The shortest that reads back as `value`, which is finite.
  static Decimal of(double value);

  bool is_zero() const { return digits_.empty(); }
  bool is_negative() const { return is_negative_; }
  bool is_whole() const { return exponent_ >= 0; }
  int exponent() const { return exponent_; }  // of the last digit that is not 0
  // Its size is below ten to this power, and no lower one. Not for zero.
  int magnitude() const { return static_cast<int>(digits_.size()) + exponent_; }
  double nearest_double() const;
  std::string integer_text() const;  // of a whole number

  Decimal operator-() const { return {digits_, exponent_, !is_negative_}; }
  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

  // A step is above 0, and has at most kMaxStepDigits significant digits.
  static constexpr int kMaxStepDigits = 18;
  bool is_multiple_of(const Decimal& step) const;
  // The least multiple above this number, which is not negative.
  Decimal next_multiple(const Decimal& step) const;
  // Of two steps. Throws an Error if the result is none.
  static Decimal least_common_multiple(const Decimal& a, const Decimal& b);

 private:
  std::string digits_;  // with no 0 at either end
  int exponent_ = 0;
  bool is_negative_ = false;
};

}  // namespace outrider::grammar
