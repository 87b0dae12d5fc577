#include "drafters/depth_rows.h"

#include "base/error.h"

namespace outrider {

DepthRows::DepthRows(std::span<const DraftSequence> sequences) : sequences_(sequences) {
  int rows = 0;
  for (const DraftSequence& sequence : sequences) {
    OUTRIDER_ASSERT(sequence.depth > 0);
    first_rows_.push_back(rows);
    rows += sequence.depth;
  }
}

std::vector<int> DepthRows::of(std::span<const NodeRef> nodes) const {
  std::vector<int> rows;
  rows.reserve(nodes.size());
  for (const auto [index, node] : nodes) {
    const DraftSequence& sequence = sequences_[index];
    const int depth = (*sequence.nodes)[node].depth;
    OUTRIDER_ASSERT(depth < sequence.depth);
    rows.push_back(first_rows_[index] + depth);
  }
  return rows;
}

std::vector<std::span<const float>> score_rows(Matrix logits, std::span<const int> rows) {
  std::vector<std::span<const float>> scores;
  scores.reserve(rows.size());
  for (const int row : rows) scores.emplace_back(logits.row(row), logits.cols);
  return scores;
}

}  // namespace outrider
