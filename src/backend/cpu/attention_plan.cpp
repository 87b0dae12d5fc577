#include "backend/cpu/attention_plan.h"

#include <bit>

#include "backend/cpu/memory.h"

namespace outrider::cpu {
namespace {

constexpr unsigned kShortestSegment = 256;
constexpr unsigned kSegmentsPerDoubling = 16;

// Fewer queries would not repay reading a key; more would not stay in the processor's cache.
constexpr int kFewestTileQueries = 24;
constexpr int kMostTileQueries = 256;

constexpr int kReadCost = 4;             // fetching an entry costs as much as this many queries
constexpr double kThreadedWork = 250e3;  // multiply-adds: a few microseconds
constexpr std::size_t kMostPartials = 16384;

Sight sight_of(const StepView& step, const CacheShape& shape, const Attention& attention, int r) {
  if (attention.selection.data != nullptr) {
    const int count = attention.selection.row(r)[0];
    return {{0, count}, count};
  }
  const StepRow& row = step.rows[r];
  Sight sight{{shape.first_position, row.position + 1}, row.linear};
  if (attention.sees_block) {
    const StepSequence& sequence = step.sequences[row.sequence];
    sight.linear = sight.seen.end = step.rows[sequence.first_row + sequence.rows - 1].position + 1;
  }
  if (attention.window > 0 && attention.window < sight.seen.end) {
    sight.seen =
        sight.seen.within({row.position - attention.window + 1, row.position + attention.window});
  }
  return sight;
}

int count_segments(Range positions) {
  int count = 0;
  for (int p = positions.begin; p < positions.end; p = segment_end(p)) ++count;
  return count;
}

}  // namespace

int segment_end(int position) {
  const unsigned at = position;
  return round_up(at + 1, std::max(kShortestSegment, std::bit_floor(at) / kSegmentsPerDoubling));
}

void AttentionPlan::make(const StepView& step, const CacheShape& shape, const Attention& attention,
                         int threads) {
  const int rows = static_cast<int>(step.rows.size());
  sights_.clear();
  for (int r = 0; r < rows; ++r) sights_.push_back(sight_of(step, shape, attention, r));

  const int group = attention.heads / shape.heads;
  const int tile_queries =
      std::clamp(rows * attention.heads / (2 * threads), kFewestTileQueries, kMostTileQueries);
  const int rows_per_tile =
      attention.selection.data != nullptr ? 1 : divide_up(tile_queries, group);
  tiles_.clear();
  for (const StepSequence& sequence : step.sequences) {
    add_tiles(sequence, shape.heads, rows_per_tile);
  }

  const int width = shape.key_width + shape.value_width + attention.latent_width;
  const auto work_of = [&](const AttentionTile& tile) {
    return 1.0 * (tile.rows.size() * group + kReadCost) * std::max(tile.seen.size(), 0) * width;
  };
  double work = 0;
  for (const AttentionTile& tile : tiles_) work += work_of(tile);
  worth_threads_ = threads > 1 && work >= kThreadedWork;

  tasks_.clear();
  splits_.clear();
  partials_ = 0;
  for (const AttentionTile& tile : tiles_) {
    const std::size_t queries = tile.rows.size() * group;
    const bool holds_others_up = worth_threads_ && work_of(tile) > work / (3 * threads);
    const int segments = holds_others_up ? count_segments(tile.seen) : 1;
    if (segments > 1 && partials_ + segments * queries <= kMostPartials) {
      add_split(tile, queries);
    } else {
      tasks_.push_back({tile, tile.seen, -1});
    }
  }
}

void AttentionPlan::add_tiles(const StepSequence& sequence, int heads, int rows_per_tile) {
  const Range rows{sequence.first_row, sequence.first_row + sequence.rows};
  for (int head = 0; head < heads; ++head) {
    for (int first = rows.begin; first < rows.end; first += rows_per_tile) {
      AttentionTile tile{rows.within({first, first + rows_per_tile}), head, {}, {}};
      for (int r = tile.rows.begin; r < tile.rows.end; ++r) {
        tile.seen = tile.seen.around(sights_[r].seen);
        tile.trunk = tile.trunk.around(sights_[r].trunk());
      }
      tiles_.push_back(tile);
    }
  }
}

void AttentionPlan::add_split(const AttentionTile& tile, int queries) {
  splits_.push_back({tile, partials_, count_segments(tile.seen)});
  for (int p = tile.seen.begin; p < tile.seen.end; p = segment_end(p)) {
    tasks_.push_back(
        {tile, tile.seen.within({p, segment_end(p)}), static_cast<std::ptrdiff_t>(partials_)});
    partials_ += queries;
  }
}

}  // namespace outrider::cpu
