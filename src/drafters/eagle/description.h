#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "drafters/files/fit.h"
#include "drafters/files/stack.h"
#include "drafters/tables.h"

namespace outrider {

// An EAGLE-3 or a P-EAGLE, in no dialect's terms.
struct Eagle3Description {
  enum class FeatureNorm : std::uint8_t { kNone, kWhole, kEachTap };

  std::string dialect;
  StackSettings stack;
  TargetClaims target;  // with a mask token, it is a P-EAGLE
  StoredTables tables;
  FeatureNorm feature_norm = FeatureNorm::kNone;
  bool norm_before_residual = false;
  bool norm_output = false;
  std::optional<int> draft_tokens;
  std::optional<int> trained_depth;
};

// Nothing, with a finding, if the layers are of a kind that is not supported.
std::optional<Eagle3Description> describe_eagle3(const Pairing& pairing);

}  // namespace outrider
