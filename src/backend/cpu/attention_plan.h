#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "ops/arguments.h"
#include "ops/step_view.h"

namespace outrider::cpu {

struct Range {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  Range around(Range other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  Range shifted(int offset) const { return {begin + offset, end + offset}; }
};

// The positions that a row attends to. Under a selection they are places in the row's list.
struct Sight {
  Range seen;
  int linear;  // from here on, the row is on a branch of its own

  Range trunk() const { return seen.within({0, linear}); }
  Range branch() const { return seen.within({linear, seen.end}); }
};

// Adjacent rows of one sequence at one cache head. They read its entries together.
struct AttentionTile {
  Range rows;
  int head;
  Range seen;   // by any of the rows
  Range trunk;  // likewise
};

// A history is cut into segments at fixed positions. Each has its own softmax, and they are merged
// in order, so that the result is the same whether one thread takes them all or each takes one.
// Segments lengthen with the position, and so their number grows as its logarithm.
int segment_end(int position);

// Divides one call of attend into tasks. No choice made here changes a bit of the result.
class AttentionPlan {
 public:
  // A tile whose segments are separate tasks. Each leaves a state per query among the partials.
  struct Split {
    AttentionTile tile;
    std::size_t first_partial;
    int segments;
  };

  struct Task {
    AttentionTile tile;
    Range positions;
    std::ptrdiff_t first_partial;  // negative if the task is the whole tile
  };

  void make(const StepView& step, const CacheShape& shape, const Attention& attention, int threads);

  std::span<const Sight> sights() const { return sights_; }
  std::span<const Task> tasks() const { return tasks_; }
  std::span<const Split> splits() const { return splits_; }
  std::size_t partials() const { return partials_; }
  bool worth_threads() const { return worth_threads_; }

 private:
  void add_tiles(const StepSequence& sequence, int heads, int rows_per_tile);
  void add_split(const AttentionTile& tile, int queries);

  std::vector<Sight> sights_;
  std::vector<AttentionTile> tiles_;
  std::vector<Task> tasks_;
  std::vector<Split> splits_;
  std::size_t partials_ = 0;
  bool worth_threads_ = false;
};

}  // namespace outrider::cpu
