#pragma once

#include <span>
#include <vector>

#include "ops/step_view.h"

namespace outrider::cpu {

// One step of a recurrence: reads state `from` and writes state `to`, which may be the same.
struct Visit {
  static constexpr int kCommitted = -1;  // the sequence's own state; from 0 on they are spares
  static constexpr int kDiscarded = -2;  // no row continues from this one

  int row;
  int from;
  int to;
};

// The order in which a recurrence takes a step's rows. Drafts go depth first, and a node's last
// visited child overwrites its state, so a chain needs one spare state and a tree only a few.
class VisitOrder {
 public:
  void plan(const StepView& step);

  std::span<const Visit> of(const StepSequence& sequence) const {
    return std::span(visits_).subspan(sequence.first_row, sequence.rows);
  }
  int spare_states() const { return spare_states_; }

 private:
  std::vector<Visit> visits_;
  std::vector<Visit> pending_;
  int spare_states_ = 0;
};

}  // namespace outrider::cpu
