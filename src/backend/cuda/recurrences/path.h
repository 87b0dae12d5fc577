#pragma once

#include <algorithm>

#include "backend/cuda/kernel.h"
#include "ops/step_view.h"

namespace outrider::cuda {

// The order in which a recurrence takes one sequence's rows.
class Paths {
 public:
  OUTRIDER_DEVICE Paths(const StepView& step, const StepSequence& sequence)
      : rows_(step.rows.data()),
        first_draft_(sequence.first_row + sequence.certain_rows),
        end_(sequence.first_row + sequence.rows) {}

  OUTRIDER_DEVICE int first_draft() const { return first_draft_; }
  OUTRIDER_DEVICE int end() const { return end_; }

  // The row that `row` continues from. Counting goes on below the sequence's first row.
  OUTRIDER_DEVICE int before(int row) const {
    return row < first_draft_ ? row - 1 : std::max(rows_[row].parent, first_draft_ - 1);
  }

 private:
  const StepRow* rows_;
  int first_draft_;
  int end_;
};

}  // namespace outrider::cuda
