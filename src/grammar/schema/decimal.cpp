#include "grammar/schema/decimal.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "base/error.h"

namespace outrider::grammar {
namespace {

constexpr std::uint64_t kStepLimit = 1'000'000'000'000'000'000;

std::uint64_t remainder_of(std::string_view digits, int zeros, std::uint64_t divisor) {
  std::uint64_t rest = 0;
  for (const char digit : digits) rest = (rest * 10 + (digit - '0')) % divisor;
  for (; zeros > 0 && rest != 0; --zeros) rest = rest * 10 % divisor;
  return rest;
}

void add(std::string& digits, std::uint64_t amount) {
  for (auto digit = digits.rbegin(); digit != digits.rend() && amount != 0; ++digit) {
    amount += *digit - '0';
    *digit = static_cast<char>('0' + amount % 10);
    amount /= 10;
  }
  if (amount != 0) digits.insert(0, std::to_string(amount));
}

// Divides out every `factor`, and counts them.
int take_factors(std::uint64_t& number, int factor) {
  int count = 0;
  for (; number % factor == 0; number /= factor) ++count;
  return count;
}

}  // namespace

Decimal::Decimal(std::string_view digits, int exponent, bool is_negative) {
  const std::size_t first = digits.find_first_not_of('0');
  if (first == digits.npos) return;
  const std::size_t end = digits.find_last_not_of('0') + 1;
  digits_ = digits.substr(first, end - first);
  exponent_ = exponent + static_cast<int>(digits.size() - end);
  is_negative_ = is_negative;
}

Decimal Decimal::parse(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative);
  int exponent = 0;
  if (const std::size_t mark = text.find_first_of("eE"); mark != text.npos) {
    std::from_chars(&text[mark + 1] + (text[mark + 1] == '+'), text.data() + text.size(), exponent);
    text = text.substr(0, mark);
  }
  std::string digits(text);
  if (const std::size_t point = digits.find('.'); point != digits.npos) {
    digits.erase(point, 1);
    exponent -= static_cast<int>(digits.size() - point);
  }
  return {digits, exponent, is_negative};
}

Decimal Decimal::of(double value) { return parse(fmt::format("{}", value)); }

double Decimal::nearest_double() const {
  return std::strtod(fmt::format("{}0{}e{}", is_negative_ ? "-" : "", digits_, exponent_).c_str(),
                     nullptr);
}

std::string Decimal::integer_text() const {
  return is_zero() ? "0" : (is_negative_ ? "-" : "") + digits_ + std::string(exponent_, '0');
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (is_negative_ != other.is_negative_) return other.is_negative_ <=> is_negative_;
  if (is_zero() || other.is_zero()) return other.is_zero() <=> is_zero();
  const Decimal& a = is_negative_ ? other : *this;
  const Decimal& b = is_negative_ ? *this : other;
  if (a.magnitude() != b.magnitude()) return a.magnitude() <=> b.magnitude();
  return a.digits_.compare(b.digits_) <=> 0;
}

bool Decimal::is_multiple_of(const Decimal& step) const {
  if (is_zero()) return true;
  if (exponent_ < step.exponent_) return false;
  return step.digits_ == "1" ||
         remainder_of(digits_, exponent_ - step.exponent_, std::stoull(step.digits_)) == 0;
}

Decimal Decimal::next_multiple(const Decimal& step) const {
  std::string units = digits_;  // whole ones, of the step's last digit
  units.resize(is_zero() ? 0 : std::max(0, magnitude() - step.exponent_), '0');
  const std::uint64_t size = std::stoull(step.digits_);
  add(units, size - remainder_of(units, 0, size));
  return {units, step.exponent_};
}

Decimal Decimal::least_common_multiple(const Decimal& a, const Decimal& b) {
  const auto too_fine = [] { fail("a multiple has more than {} digits", kMaxStepDigits); };
  if (std::max(a.digits_.size(), b.digits_.size()) > kMaxStepDigits) too_fine();
  std::uint64_t x = std::stoull(a.digits_);
  std::uint64_t y = std::stoull(b.digits_);
  const int twos = std::max(take_factors(x, 2) + a.exponent_, take_factors(y, 2) + b.exponent_);
  const int fives = std::max(take_factors(x, 5) + a.exponent_, take_factors(y, 5) + b.exponent_);
  const int tens = std::min(twos, fives);
  const auto multiply = [&](std::uint64_t factor) {
    if (x >= kStepLimit / factor) too_fine();
    x *= factor;
  };
  multiply(y / std::gcd(x, y));
  for (int i = tens; i < twos; ++i) multiply(2);
  for (int i = tens; i < fives; ++i) multiply(5);
  return {std::to_string(x), tens};
}

}  // namespace outrider::grammar
