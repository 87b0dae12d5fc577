#pragma once

#include <span>
#include <vector>

#include "pairing/drafter.h"

namespace outrider {

// Where a drafter that makes all its drafts in one pass keeps them: a row for each depth of each
// sequence, in order.
class DepthRows {
 public:
  explicit DepthRows(std::span<const DraftSequence> sequences);

  // The rows that predict the nodes' children.
  std::vector<int> of(std::span<const NodeRef> nodes) const;

 private:
  std::span<const DraftSequence> sequences_;
  std::vector<int> first_rows_;
};

std::vector<std::span<const float>> score_rows(Matrix logits, std::span<const int> rows);

}  // namespace outrider
