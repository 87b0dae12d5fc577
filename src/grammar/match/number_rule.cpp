#include "grammar/match/number_rule.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "grammar/match/machine.h"

namespace outrider::grammar {
namespace {

// Past this many, a fraction goes on only while the number cannot end. So a value has finitely many
// spellings, and a model cannot write zeros for ever.
constexpr std::size_t kUsualFractionDigits = 32;
constexpr std::size_t kMaxExponentDigits = 3;
constexpr std::size_t kMaxLeadingZeros = 324;  // as in the least double

enum Word : std::uint8_t { kText, kIsComplete };  // of a frame

}  // namespace

// The start of a JSON number.
struct NumberRule::Parts {
  static std::optional<Parts> of(std::string_view text) {
    const auto take = [&](std::string_view marks) {
      const bool is_there = !text.empty() && marks.find(text[0]) != marks.npos;
      text.remove_prefix(is_there);
      return is_there;
    };
    const auto digits = [&] {
      const std::string_view taken = text.substr(0, text.find_first_not_of("0123456789"));
      text.remove_prefix(taken.size());
      return taken;
    };
    Parts parts;
    parts.is_negative = take("-");
    parts.whole = digits();
    parts.has_point = !parts.whole.empty() && take(".");
    if (parts.has_point) parts.fraction = digits();
    parts.has_exponent = parts.has_mantissa() && take("eE");
    if (parts.has_exponent) {
      parts.exponent_sign = take("-") ? -1 : take("+");
      parts.exponent = digits();
    }
    if (!text.empty() || (parts.whole.size() > 1 && parts.whole[0] == '0')) return std::nullopt;
    if (parts.exponent.size() > kMaxExponentDigits) return std::nullopt;
    parts.significant.append(parts.whole).append(parts.fraction);
    parts.significant.erase(0, parts.significant.find_first_not_of('0'));
    return parts;
  }

  bool has_mantissa() const { return !whole.empty() && (!has_point || !fraction.empty()); }
  int places() const { return static_cast<int>(fraction.size()); }

  bool exponent_can_be(int value) const {
    if (exponent_sign < 0 ? value > 0 : value < 0 && (exponent_sign > 0 || !exponent.empty()))
      return false;
    for (std::string text = std::to_string(std::abs(value)); text.size() <= kMaxExponentDigits;
         text.insert(0, "0")) {
      if (text.starts_with(exponent)) return true;
    }
    return false;
  }

  bool is_negative = false;
  std::string_view whole;
  bool has_point = false;
  std::string_view fraction;
  std::string significant;  // those digits, from the first that is not 0
  bool has_exponent = false;
  int exponent_sign = 0;
  std::string_view exponent;
};

NumberRule::NumberRule(const NumberSet& numbers, Notation notation)
    : sides_{Side{numbers}, Side{numbers.mirrored()}},
      has_zero_(numbers.contains({})),
      notation_(notation) {
  for (Side& side : sides_) side.least = side.sizes.first_from({});
}

void NumberRule::expand(const Frame& frame, Closure& closure) const {
  closure.wait();
  if (frame.at[kIsComplete]) closure.finish();
}

bool NumberRule::read(Frame& frame, std::uint8_t byte, Machine& machine) const {
  const std::string_view marks = notation_ == Notation::kInteger ? "-" : "-+.eE";
  const bool is_digit = byte >= '0' && byte <= '9';
  if (!is_digit && marks.find(static_cast<char>(byte)) == marks.npos) return false;
  const std::string before = machine.text(frame.at[kText]);
  const std::string text = before + static_cast<char>(byte);
  const std::optional<Parts> number = Parts::of(text);
  if (!number) return false;

  bool is_complete = false;
  if (number->has_exponent) {
    if (number->significant.empty() || !has_exponent_starting(*number)) return false;
    const int sign = number->exponent_sign < 0 ? -1 : 1;
    is_complete = is_digit && is_member(*number, sign * std::stoi(std::string(number->exponent)));
  } else {
    if (!has_member_starting(*number)) return false;
    if (number->fraction.size() > kUsualFractionDigits && has_exponent_starting(*Parts::of(before)))
      return false;
    is_complete = number->has_mantissa() && is_member(*number, 0);
  }
  frame.at = {machine.append(frame.at[kText], byte), is_complete};
  return true;
}

// Where nothing else is negative, "-0" would only catch a model that meant a negative number.
bool NumberRule::allows_zero(const Parts& number) const {
  return has_zero_ && (!number.is_negative || notation_ == Notation::kAny ||
                       (notation_ == Notation::kUsual && sides_[1].least));
}

bool NumberRule::is_member(const Parts& number, int exponent) const {
  if (number.significant.empty()) return allows_zero(number);
  return sides_[number.is_negative].sizes.contains(
      {number.significant, exponent - number.places()});
}

bool NumberRule::has_member_starting(const Parts& number) const {
  const Side& side = sides_[number.is_negative];
  if (number.significant.empty()) {
    if (allows_zero(number)) return true;
    if (!side.least || number.whole.empty()) return side.least.has_value();
    if (notation_ == Notation::kAny) return number.fraction.size() <= kMaxLeadingZeros;
    return side.least->magnitude() <= -number.places();
  }
  if (!side.least) return false;

  // The members that start with these digits, the last of which is worth ten to the `scale`.
  const int length = static_cast<int>(number.significant.size());
  int first = side.least->magnitude() - length;
  int last = side.sizes.high.value.magnitude() - length;
  const bool is_scientific =
      notation_ == Notation::kUsual && number.whole.size() == 1 && number.whole != "0";
  if (notation_ != Notation::kAny && !is_scientific) {
    first = std::max(first, -number.places());
    if (number.has_point) last = std::min(last, -number.places());
  }
  for (int scale = first; scale <= last; ++scale) {
    const Decimal start(number.significant, scale);
    const std::optional<Decimal> member = side.sizes.first_from(start);
    if (!member) return false;
    if (*member < start.next_multiple({"1", scale})) return true;
  }
  return false;
}

bool NumberRule::has_exponent_starting(const Parts& number) const {
  if (number.significant.empty()) return allows_zero(number);
  const Side& side = sides_[number.is_negative];
  if (!side.least) return false;
  const int magnitude = static_cast<int>(number.significant.size()) - number.places();
  for (int exponent = side.least->magnitude() - magnitude;
       exponent <= side.sizes.high.value.magnitude() - magnitude; ++exponent) {
    if (number.exponent_can_be(exponent) && is_member(number, exponent)) return true;
  }
  return false;
}

}  // namespace outrider::grammar
