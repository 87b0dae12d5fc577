#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <optional>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace outrider::jinja {
namespace {

__extension__ using Wide = __int128;  // holds any sum or product of two integers

[[noreturn]] void refuse(Operator op, const Value& left, const Value& right) {
  fail("cannot apply '{}' to {} and {}", symbol_of(op), left.type_name(), right.type_name());
}

std::int64_t narrowed(Wide value) {
  if (value != static_cast<std::int64_t>(value)) fail("an integer does not fit in 64 bits");
  return static_cast<std::int64_t>(value);
}

Value integer_arithmetic(Operator op, Wide a, Wide b) {
  if (op == Operator::kAdd) return narrowed(a + b);
  if (op == Operator::kSubtract) return narrowed(a - b);
  if (op == Operator::kMultiply) return narrowed(a * b);
  if (op == Operator::kPower) {
    Wide power = 1;  // past 64 factors, only 0, 1 and -1 have not overflowed
    for (Wide factors = b > 64 ? 64 + b % 2 : b; factors > 0; --factors)
      power = narrowed(power * a);
    return narrowed(power);
  }
  const Wide remainder = (a % b + b) % b;
  return narrowed(op == Operator::kModulo ? remainder : (a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) refuse(op, left, right);
  const double a = left.number();
  const double b = right.number();
  const bool divides =
      op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && b == 0) fail("division by zero");
  const bool is_fractional = op == Operator::kDivide || (op == Operator::kPower && b < 0);
  if (left.is_integral() && right.is_integral() && !is_fractional) {
    return integer_arithmetic(op, left.integer(), right.integer());
  }
  switch (op) {
    case Operator::kAdd:
      return a + b;
    case Operator::kSubtract:
      return a - b;
    case Operator::kMultiply:
      return a * b;
    case Operator::kDivide:
      return a / b;
    case Operator::kPower:
      return std::pow(a, b);
    case Operator::kFloorDivide:
      return std::floor(a / b);
    default: {
      const double remainder = std::fmod(a, b);
      return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
    }
  }
}

Value list_like(const Value& model, List items) {
  return model.is_tuple() ? Value::tuple(std::move(items)) : Value(std::move(items));
}

Value concatenated(const Value& left, const Value& right) {
  PromptText text = to_text(left);
  text.append(to_text(right));
  return text;
}

Value add(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) return concatenated(left, right);
  if (!left.is_list() || !right.is_list()) return arithmetic(Operator::kAdd, left, right);
  List items = left.list();
  items.insert(items.end(), right.list().begin(), right.list().end());
  return list_like(left, std::move(items));
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_integral() && (right.is_string() || right.is_list())) return multiply(right, left);
  if (left.is_string() && right.is_integral()) return repeat(left.text(), right.integer());
  if (!left.is_list() || !right.is_integral()) return arithmetic(Operator::kMultiply, left, right);
  const std::int64_t count =
      left.truthy() ? std::clamp<std::int64_t>(right.integer(), 0, kMaxTextBytes) : 0;
  check_text_size(count * left.shallow_bytes());
  List items;
  for (std::int64_t i = 0; i < count; ++i)
    items.insert(items.end(), left.list().begin(), left.list().end());
  return list_like(left, std::move(items));
}

bool contains(const Value& container, const Value& item) {
  if (container.is_undefined()) return false;
  if (container.is_dict()) return find(container.dict(), item) != nullptr;
  if (container.is_list()) {
    return std::find(container.list().begin(), container.list().end(), item) !=
           container.list().end();
  }
  if (!container.is_string() || !item.is_string()) refuse(Operator::kIn, item, container);
  return find_first(container.string(), item.string()) != std::string::npos;
}

// Counts a negative index from the end.
std::optional<std::size_t> position_of(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) return std::nullopt;
  return index < 0 ? index + size : index;
}

// Visits the positions that a slice takes from `size` items.
template <class Visit>
void for_each_position(std::int64_t size, const Value& start, const Value& stop, const Value& step,
                       Visit visit) {
  const std::int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const auto bound = [&](const Value& value, std::int64_t omitted) {
    if (value.is_none()) return omitted;
    return std::clamp(value.integer() + (value.integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t end = bound(stop, stride > 0 ? highest : lowest);
  for (std::int64_t at = bound(start, stride > 0 ? lowest : highest);
       stride > 0 ? at < end : at > end; at += stride) {
    visit(at);
  }
}

}  // namespace

std::string_view symbol_of(Operator op) {
  constexpr std::array kSymbols = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                   "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSymbols[static_cast<std::size_t>(op)];
}

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kAdd:
      return add(left, right);
    case Operator::kMultiply:
      return multiply(left, right);
    case Operator::kModulo:
      return left.is_string() ? percent_format(left.text(), right) : arithmetic(op, left, right);
    case Operator::kConcatenate:
      return concatenated(left, right);
    case Operator::kEqual:
      return left == right;
    case Operator::kNotEqual:
      return left != right;
    case Operator::kLess:
      return is_less(left, right);
    case Operator::kLessOrEqual:
      return is_less(left, right) || left == right;
    case Operator::kGreater:
      return is_less(right, left);
    case Operator::kGreaterOrEqual:
      return is_less(right, left) || left == right;
    case Operator::kIn:
      return contains(right, left);
    case Operator::kNotIn:
      return !contains(right, left);
    default:
      return arithmetic(op, left, right);
  }
}

bool is_less(const Value& left, const Value& right) {
  Budget::check_time();
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  if (left.is_string() && right.is_string()) return left.string() < right.string();
  if (!left.is_list() || !right.is_list()) {
    fail("cannot compare {} with {}", left.type_name(), right.type_name());
  }
  const auto [a, b] = std::mismatch(left.list().begin(), left.list().end(), right.list().begin(),
                                    right.list().end());
  return b != right.list().end() && (a == left.list().end() || is_less(*a, *b));
}

Dict sorted_by_key(const Dict& entries, bool descending) {
  // A list's sort is stable, and safe when NaN makes the order inconsistent.
  std::list<Dict::value_type> sorted(entries.begin(), entries.end());
  sorted.sort([descending](const auto& a, const auto& b) {
    return descending ? is_less(b.first, a.first) : is_less(a.first, b.first);
  });
  return {sorted.begin(), sorted.end()};
}

std::int64_t truncated(const Value& number) {
  if (number.is_integral()) return number.integer();
  if (!(std::abs(number.number()) < 0x1p63)) fail("{} does not fit in an integer", number.number());
  return static_cast<std::int64_t>(number.number());
}

Value attribute(const Value& value, std::string_view name) {
  if (value.is_undefined()) fail("cannot read '{}' of an undefined value", name);
  if (value.is_object()) return value.object().attribute(name);
  Value method = bound_method(value, name);
  const Value* item =
      value.is_dict() && method.is_undefined() ? find_named(value.dict(), name) : nullptr;
  return item ? *item : method;
}

Value subscript(const Value& value, const Value& key) {
  Budget::check_time();
  if (const Value* item = value.is_dict() ? find(value.dict(), key) : nullptr) return *item;
  if (key.is_string()) return attribute(value, key.string());
  if (value.is_undefined()) fail("cannot index an undefined value");
  if (key.is_integral() && (value.is_list() || value.is_string())) {
    if (const auto at = position_of(key.integer(), static_cast<std::int64_t>(value.length()))) {
      return value.is_list() ? value.list()[*at]
                             : Value(value.text().part(Characters(value.string())[*at]));
    }
  }
  return {};
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_string() && !value.is_list()) fail("cannot slice {}", value.type_name());
  const auto size = static_cast<std::int64_t>(value.length());
  if (value.is_string()) {
    const Characters characters(value.string());
    PromptText text;
    for_each_position(size, start, stop, step,
                      [&](std::size_t at) { text.append(value.text(), characters[at]); });
    return text;
  }
  List items;
  for_each_position(size, start, stop, step,
                    [&](std::size_t at) { items.push_back(value.list()[at]); });
  return list_like(value, std::move(items));
}

}  // namespace outrider::jinja
