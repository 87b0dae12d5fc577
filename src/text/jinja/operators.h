#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Python's operators. Each throws an Error where Python would raise one.
namespace outrider::jinja {

enum class Operator : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

std::string_view symbol_of(Operator op);
Value operate(Operator op, const Value& left, const Value& right);

bool is_less(const Value& left, const Value& right);

// Entries with equal keys keep their order.
Dict sorted_by_key(const Dict& entries, bool descending = false);

// A number without its fraction.
std::int64_t truncated(const Value& number);

// `value.name` and `value[key]`. Each falls back on the other, and then on undefined.
Value attribute(const Value& value, std::string_view name);
Value subscript(const Value& value, const Value& key);

// `value[start:stop:step]`, where an omitted bound is none.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace outrider::jinja
