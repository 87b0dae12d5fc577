#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// XML-like formats write each argument bare, and leave its type to the tool's schema.

namespace outrider {

// What the local reference `pointer` ("#/$defs/Name") names in `root`, or null.
const Json* resolve_reference(const Json& root, std::string_view pointer);

class ValueTypes {
 public:
  enum Type : std::uint8_t { kNull, kInteger, kNumber, kBoolean, kStructure, kString, kCount };

  // Those that `schema`, a part of `root`, names.
  ValueTypes(const Json& root, const Json& schema);
  // Those of the argument `key`. `parameters` may be null.
  static ValueTypes of_argument(const Json* parameters, std::string_view key);

  bool none() const { return types_.none(); }
  bool has(Type type) const { return types_.test(type); }
  bool only_string() const { return has(kString) && types_.count() == 1; }

  // The JSON text of the first of these types that `value` fits.
  std::string typed(std::string_view value) const;

 private:
  ValueTypes() = default;
  void collect(const Json& root, const Json& schema, int& visits_left);
  void add_named(const Json& name);

  std::bitset<kCount> types_;
};

// `value` if it is JSON, else the JSON string that holds it.
std::string json_or_string(std::string_view value);

}  // namespace outrider
