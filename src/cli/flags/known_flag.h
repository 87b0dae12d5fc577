#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outrider {

enum class Takes : std::uint8_t { kNothing, kValue, kOptionalValue, kList };

// What becomes of a flag. Only a declared one reaches the command.
enum class Fate : std::uint8_t {
  kDeclared,
  kIgnored,  // it cannot matter here, and `remark` says why
  kRefused,  // `remark` says what to do instead
};

struct KnownFlag {
  std::string name;  // with its dashes
  Takes takes = Takes::kValue;
  Fate fate = Fate::kDeclared;
  std::string_view remark;
  std::string_view harmless_values;  // of a refused flag, with spaces between: these are ignored
};

}  // namespace outrider
