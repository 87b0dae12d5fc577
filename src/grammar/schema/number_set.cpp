#include "grammar/schema/number_set.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace outrider::grammar {
namespace {

constexpr int kMaxAvoidedInARow = 64;  // then every later multiple is taken to be avoided too

Decimal smallest() { return {"5", -324}; }

Decimal next_double(const Decimal& value) {
  return Decimal::of(std::nextafter(std::min(value, NumberSet::largest()).nearest_double(),
                                    std::numeric_limits<double>::max()));
}

// 0.99999999999999999999 is below 1, but a client that reads it as a double finds that it is not.
bool is_above(const Decimal& value, const Bound& low, bool is_stepped) {
  if (!low.is_exclusive) return value >= low.value;
  if (value <= low.value) return false;
  const bool is_far = low.value.is_zero() || value.magnitude() > low.value.magnitude() + 1;
  return is_stepped || is_far || value >= next_double(low.value);
}

bool is_below(const Decimal& value, const Bound& high, bool is_stepped) {
  if (!high.is_exclusive) return value <= high.value;
  return is_above(-value, {-high.value, true}, is_stepped);
}

}  // namespace

NumberSet NumberSet::only(const Decimal& value) { return {.low = {value}, .high = {value}}; }

NumberSet NumberSet::integers() { return {.step = Decimal("1", 0), .is_integer = true}; }

bool NumberSet::contains(const Decimal& value) const {
  const auto divides = [&](const Decimal& divisor) { return value.is_multiple_of(divisor); };
  const bool underflows = !value.is_zero() && value < smallest() && value > -smallest();
  return !underflows && is_above(value, low, step.has_value()) &&
         is_below(value, high, step.has_value()) && (!step || divides(*step)) &&
         std::ranges::none_of(avoided_steps, divides);
}

std::optional<Decimal> NumberSet::first_from(Decimal value) const {
  value = std::max({value, low.value, smallest()});
  for (int tries = 0; tries < kMaxAvoidedInARow && value <= high.value; ++tries) {
    if (contains(value)) return value;
    value = step ? value.next_multiple(*step) : next_double(value);
  }
  return std::nullopt;
}

bool NumberSet::is_empty() const {
  if (low.value > high.value) return true;
  return !contains({}) && !first_from({}) && !mirrored().first_from({});
}

std::uint32_t NumberSet::count(std::uint32_t enough, Budget& budget) const {
  std::uint32_t found = contains({});
  for (const NumberSet& side : {*this, mirrored()}) {
    for (auto value = side.first_from({}); value && found < enough; ++found) {
      budget.spend((16 + value->magnitude() - value->exponent()) * (1 + avoided_steps.size()));
      const Decimal next = step ? value->next_multiple(*step) : next_double(*value);
      value = next > *value ? side.first_from(next) : std::nullopt;
    }
  }
  return found;
}

NumberSet NumberSet::mirrored() const {
  NumberSet result = *this;
  result.low = {-high.value, high.is_exclusive};
  result.high = {-low.value, low.is_exclusive};
  return result;
}

NumberSet NumberSet::operator&(const NumberSet& other) const {
  NumberSet both = *this;
  if (other.low.value > low.value || (other.low.value == low.value && other.low.is_exclusive)) {
    both.low = other.low;
  }
  if (other.high.value < high.value ||
      (other.high.value == high.value && other.high.is_exclusive)) {
    both.high = other.high;
  }
  if (other.step)
    both.step = Decimal::least_common_multiple(*other.step, step.value_or(*other.step));
  both.avoided_steps.insert(both.avoided_steps.end(), other.avoided_steps.begin(),
                            other.avoided_steps.end());
  both.is_integer = is_integer || other.is_integer;
  return both;
}

std::vector<NumberSet> NumberSet::complement() const {
  std::vector<NumberSet> parts{{.high = {low.value, !low.is_exclusive}},
                               {.low = {high.value, !high.is_exclusive}}};
  if (is_single()) return parts;
  if (step) parts.push_back({.low = low, .high = high, .avoided_steps = {*step}});
  for (const Decimal& avoided : avoided_steps) {
    parts.push_back({.low = low, .high = high, .step = avoided});
  }
  return parts;
}

}  // namespace outrider::grammar
