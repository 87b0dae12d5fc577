#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "parsers/format.h"

// XML-like formats write each argument bare, and leave its type to the tool's schema.

namespace outrider {

// What the local reference `pointer` ("#/$defs/Name") names in `root`, or null.
const Json* resolve_reference(const Json& root, std::string_view pointer);

// An argument as the model wrote it.
struct WrittenArgument {
  std::string key;
  std::string text;
};

class ValueTypes {
 public:
  enum Type : std::uint8_t { kNull, kInteger, kNumber, kBoolean, kArray, kObject, kString, kCount };

  // Those of the argument `key` in `parameters`, which may be null. Of a union, only the branches
  // count whose `const` and `enum` agree with the `earlier` arguments, if any such has the key.
  static ValueTypes of_argument(const Json* parameters, std::string_view key,
                                std::span<const WrittenArgument> earlier = {});

  bool none() const { return types_.none(); }
  bool has(Type type) const { return types_.test(type); }
  bool is_always_string(ToolFormat format) const;

  // The JSON text of the first of these types that `value` fits, as JSON or as Python prints it.
  std::string typed(ToolFormat format, std::string_view value) const;

 private:
  ValueTypes() = default;
  // Adds those that `schema`, a part of `root`, names. Returns how many branches it read.
  std::size_t collect(const Json& root, const Json& schema);
  void add_named(const Json& name);

  std::bitset<kCount> types_;
};

}  // namespace outrider
