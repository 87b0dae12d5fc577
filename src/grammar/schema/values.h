#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/schema/number_set.h"
#include "grammar/schema/text_set.h"

// The normal form of a schema: for each JSON type, a union of simple sets.

namespace outrider::grammar {

// Names a set of values in a `Shapes`. Items and properties are held by name, so they may recur.
using Shape = std::uint32_t;
constexpr Shape kAnyValue = 0;
constexpr Shape kNoValue = 1;

struct ArraySet {
  std::vector<Shape> prefix;
  Shape rest = kAnyValue;
  std::uint32_t min = 0;
  std::uint32_t max = kUnbounded;
  bool is_unique = false;
  std::uint32_t evaluated = 0;  // items, for unevaluatedItems
  bool is_inexact = false;      // it should be narrower in a way that this form cannot say

  Shape item(std::size_t index) const { return index < prefix.size() ? prefix[index] : rest; }
};

struct Property {
  std::string name;
  Shape value = kAnyValue;
  bool is_required = false;
  bool is_listed = false;  // under `properties`, and not merely mentioned
};

// Holds for every key that `keys` matches, and that names none of the set's properties.
struct KeyRule {
  DfaPtr keys;
  Shape value;
  bool is_listed = false;  // the schema describes such keys, and does not merely restrict them
};

struct ObjectSet {
  std::vector<Property> properties;  // in the order of writing
  std::vector<KeyRule> others;
  std::uint32_t min = 0;
  std::uint32_t max = kUnbounded;
  bool lists_keys = false;       // so keys that it does not describe are not written
  bool is_inexact = false;       // as for arrays
  bool needs_other_key = false;  // some other key must break a rule, which this form cannot say
};

struct Values {
  enum class Type : std::uint8_t { kAny, kArray, kObject };

  bool null = false;
  std::array<bool, 2> booleans{};  // false and true
  std::vector<NumberSet> numbers;
  std::vector<std::string> words;  // single strings, sorted
  std::vector<TextSet> texts;
  std::vector<ArraySet> arrays;
  std::vector<ObjectSet> objects;
  Type implied = Type::kAny;  // by `properties` or `items`, where the schema names no type

  static Values everything() { return {true, {true, true}, {{}}, {}, {{}}, {{}}, {{}}}; }

  bool has_scalars() const {
    return null || booleans[0] || booleans[1] || !numbers.empty() || !words.empty() ||
           !texts.empty();
  }
};

}  // namespace outrider::grammar
