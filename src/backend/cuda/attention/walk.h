#pragma once

#include <algorithm>
#include <climits>

#include "backend/cuda/attention/plan.h"
#include "backend/cuda/kernel.h"

// Which rows a tile has, what they see, and the order in which it visits blocks of keys.
namespace outrider::cuda {

struct Range {
  int begin = 0;
  int end = 0;

  OUTRIDER_DEVICE int size() const { return end - begin; }
  OUTRIDER_DEVICE bool empty() const { return end <= begin; }
  OUTRIDER_DEVICE bool holds(int index) const { return begin <= index && index < end; }
  OUTRIDER_DEVICE bool meets(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  OUTRIDER_DEVICE void cover(Range other) {
    if (other.empty()) return;
    *this = empty() ? other : Range{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

OUTRIDER_DEVICE Range shared_keys(const Reach& reach) { return {reach.first, reach.shared_end}; }
OUTRIDER_DEVICE Range own_keys(const Reach& reach) { return {reach.shared_end, reach.end}; }

struct TileRows {
  Range rows;  // empty if the grid has more tiles than the step
  StepSequence sequence;
};

// The host does not know where sequences start. A tile that continues one is found without a
// search: the full tile before it holds exactly one multiple of tile_rows.
OUTRIDER_DEVICE TileRows find_rows(const StepView& step, const AttentionLaunch& launch, int tile) {
  const int size = launch.tile_rows;
  const StepRow* rows = step.rows.data();
  if (size == 1) {
    const int row = launch.first_row + tile;
    return {{row, row + 1}, step.sequences.data()[rows[row].sequence]};
  }
  const bool continues = tile >= launch.sequence_tiles;
  const int mark = launch.first_row + (continues ? (tile - launch.sequence_tiles) * size : 0);
  const int index = rows[mark].sequence + (continues ? 0 : tile);
  if (index >= static_cast<int>(step.sequences.size())) return {};
  const StepSequence sequence = step.sequences.data()[index];
  int first = std::max(sequence.first_row, launch.first_row);
  if (continues) first += ((mark - first) / size + 1) * size;
  const int end = std::min(sequence.first_row + sequence.rows, launch.end_row);
  return {{first, std::min(first + size, end)}, sequence};
}

// A draft shares no block that holds a draft, even one on its path. So no tile multiplies a draft's
// value by the zero weight that another row gives it, which would spread a NaN.
OUTRIDER_DEVICE Reach reach_of(const StepView& step, const StepSequence& sequence,
                               const Attention& attention, int first_position, int index,
                               int block_keys, bool gathers_all) {
  const StepRow* rows = step.rows.data();
  const StepRow row = rows[index];
  if (attention.selection.data != nullptr) {
    return {0, 0, row_of(attention.selection, index)[0], row.linear, row.path};
  }
  Reach reach{first_position, 0, row.position + 1, row.linear, row.path};
  int sharable = row.linear;
  const int first_draft = sequence.first_row + sequence.certain_rows;
  if (attention.sees_block) {
    reach.end = rows[sequence.first_row + sequence.rows - 1].position + 1;
    reach.linear = sharable = INT_MAX;
  } else if (index >= first_draft) {
    sharable = std::min(sharable, rows[first_draft].position);
  }
  if (attention.window > 0) {
    reach.first = std::max(reach.first, row.position - attention.window + 1);
    reach.end = row.position + std::min(reach.end - row.position, attention.window);
  }
  reach.shared_end = sharable >= reach.end ? reach.end : sharable / block_keys * block_keys;
  if (gathers_all || reach.shared_end < reach.first) reach.shared_end = reach.first;
  return reach;
}

constexpr int kEveryRow = -1;

struct Visit {
  int split;
  int block;
  int owner;  // the tile's row for which the block is gathered, or kEveryRow
};

// Goes through splits first_split, first_split + stride, ..., and through each one's blocks.
template <int kBlockKeys, int kRunBlocks>
class Walk {
 public:
  // `shared` and `own` cover the rows' keys of each kind; an empty one leaves that kind out.
  OUTRIDER_DEVICE Walk(const Reach* reaches, int rows, Range shared, Range own, int splits,
                       int stride)
      : reaches_(reaches),
        rows_(rows),
        shared_(shared),
        own_(own),
        splits_(splits),
        stride_(stride) {
    shared.cover(own);
    blocks_ = {shared.begin / kBlockKeys, divide_up(shared.end, kBlockKeys)};
  }

  OUTRIDER_DEVICE static Range keys_of(int block) {
    return {block * kBlockKeys, (block + 1) * kBlockKeys};
  }

  // Whether any of `keys` belongs to a split.
  OUTRIDER_DEVICE static bool touches(Range keys, int split, int splits) {
    constexpr int kRunKeys = kBlockKeys * kRunBlocks;
    const int first_run = keys.begin / kRunKeys;
    return !keys.empty() &&
           ((split - first_run) & (splits - 1)) <= (keys.end - 1) / kRunKeys - first_run;
  }

  OUTRIDER_DEVICE bool is_over(const Visit& visit) const { return visit.split >= splits_; }

  // The keys to stage. No other slot is read: it may be unwritten, or on a page that was freed.
  OUTRIDER_DEVICE Range wanted(const Visit& visit) const {
    return visit.owner == kEveryRow ? shared_ : own_keys(reaches_[visit.owner]);
  }

  OUTRIDER_DEVICE Visit start(int first_split) const {
    if (blocks_.empty()) return {splits_, 0, kEveryRow};
    return settle({first_split, first_block(first_split), kEveryRow});
  }

  OUTRIDER_DEVICE Visit after(const Visit& visit) const {
    return is_over(visit) ? visit : settle(next_candidate(visit));
  }

 private:
  OUTRIDER_DEVICE int first_block(int split) const {
    const int first_run = blocks_.begin / kRunBlocks;
    const int run = first_run + ((split - first_run) & (splits_ - 1));
    return std::max(run * kRunBlocks, blocks_.begin);
  }

  OUTRIDER_DEVICE Visit next_candidate(const Visit& visit) const {
    if (visit.owner + 1 < rows_ && own_.meets(keys_of(visit.block))) {
      return {visit.split, visit.block, visit.owner + 1};
    }
    const int block = visit.block + 1;
    const int skipped = block % kRunBlocks == 0 ? (splits_ - 1) * kRunBlocks : 0;
    return {visit.split, block + skipped, kEveryRow};
  }

  // The first visit with keys to stage, from this one on.
  OUTRIDER_DEVICE Visit settle(Visit visit) const {
    while (!is_over(visit)) {
      if (visit.block >= blocks_.end) {
        visit.split += stride_;
        visit.block = first_block(visit.split);
      } else if (wanted(visit).meets(keys_of(visit.block))) {
        break;
      } else {
        visit = next_candidate(visit);
      }
    }
    return visit;
  }

  const Reach* reaches_;
  int rows_;
  Range shared_;
  Range own_;
  int splits_;
  int stride_;
  Range blocks_;
};

}  // namespace outrider::cuda
