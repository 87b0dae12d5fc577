#pragma once

#include <span>
#include <string>
#include <vector>

namespace outrider {

// The values of --speculative-config, as JSON objects, when they may name several drafters.
struct DrafterConfigs {
  std::vector<std::string> own;  // one for each drafter, with `shared` merged in
  std::string shared;            // of the values that have no `model` or `method`; may be empty
};

// A value that is only a `model` or a `method`, as --spec-model gives, completes the one before
// it, unless that has the key already or either names a method that takes no model.
DrafterConfigs split_by_drafter(std::span<const std::string> values);

}  // namespace outrider
