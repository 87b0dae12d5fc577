#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "drafters/files/fit.h"
#include "drafters/files/stack.h"
#include "drafters/tables.h"

namespace outrider {

// DFlash2's convolution around each sublayer.
struct ConvolutionSettings {
  int taps;
  int groups;  // of channels
};

// How a draft's scores depend on the token before it.
struct TransitionSettings {
  enum class Kind : std::uint8_t {
    kSelector,  // DFlash2's; the others are DSpark's Markov heads
    kVanilla,
    kGated,
    kRecurrent,
  };
  Kind kind;
  int rank;
  int candidates = 0;  // the selector's
};

enum class ConfidenceInput : std::uint8_t { kNone, kHidden, kHiddenAndToken };

// A DFlash, a DFlash2 or a DSpark, in no dialect's terms.
struct BlockDescription {
  std::string dialect;
  Config keys;  // where the dialect keeps its own
  StackSettings stack;
  TargetClaims target;
  StoredTables tables;
  std::string_view fuser = "fc";
  std::string_view fuser_norm = "hidden_norm";

  Causality causal = Causality::kNone;
  bool drafts_from_anchor = false;  // else the first draft is read from the first mask's row
  int trained_drafts = kUnknownSize;
  std::optional<int> draft_tokens;

  float embedding_scale = 1;
  float logit_scale = 1;
  float logit_cap = 0;
  std::optional<ConvolutionSettings> convolution;
  std::optional<TransitionSettings> transition;
  ConfidenceInput confidence = ConfidenceInput::kNone;

  bool is_causal(int layer) const {
    return causal == Causality::kAll || (causal == Causality::kSliding && stack.windows[layer] > 0);
  }
};

// Nothing, with a finding, if the backbone is of a kind that is not supported.
std::optional<BlockDescription> describe_block_drafter(const Pairing& pairing);

}  // namespace outrider
