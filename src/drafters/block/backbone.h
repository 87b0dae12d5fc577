#pragma once

#include <span>
#include <vector>

#include "drafters/block/description.h"

namespace outrider {

// The layers that every block drafter has. Their caches hold the context, which is made from the
// target's taps alone, and in the tail a block's rows: the last known token, then masks.
class Backbone {
 public:
  Backbone(const Pairing& pairing, const BlockDescription& description, const Fit& fit,
           StateLayout& layout);

  int block_rows(int depth) const;

  void store_context(const Pass& pass, Matrix features) const;
  // The normed output for each depth, laid out as DepthRows.
  Matrix run(Scratch& scratch, std::span<const DraftSequence> sequences,
             const DraftTables& tables) const;

 private:
  Linear fuser_;
  RmsNorm fuser_norm_;
  std::vector<Layer> layers_;
  RmsNorm norm_;
  Token mask_token_;
  float embedding_scale_;
  int first_draft_row_;
  int least_drafts_ = 0;
};

}  // namespace outrider
