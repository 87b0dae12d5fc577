#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags/known_flag.h"

namespace outrider {

// The flags that a command can be given: its own, and then other programs'.
class FlagNames {
 public:
  explicit FlagNames(std::vector<KnownFlag> declared);

  std::optional<KnownFlag> find(std::string_view name) const;
  // As Python's argparse, this also takes the start of a long name if it fits only one.
  std::optional<KnownFlag> find_or_complete(std::string_view name) const;

  std::optional<std::string> closest_to(std::string_view unknown) const;

 private:
  std::vector<KnownFlag> flags_;
};

}  // namespace outrider
