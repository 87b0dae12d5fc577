#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pairing/drafter.h"

namespace outrider {

struct NamedTarget {
  Config config;
  std::string_view key;
  std::string description;  // continues "made for"
};

// The first key of the drafter's config that describes another target than the one at hand, by
// name, architecture or depth. A quantised copy of a model counts as that model.
std::optional<NamedTarget> names_other_target(const Pairing& pairing);

}  // namespace outrider
