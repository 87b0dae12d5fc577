#include "backend/cpu/visit_order.h"

#include <algorithm>

namespace outrider::cpu {

void VisitOrder::plan(const StepView& step) {
  visits_.resize(step.rows.size());
  spare_states_ = 0;
  for (const StepSequence& sequence : step.sequences) {
    const int first_draft = sequence.first_row + sequence.certain_rows;
    const int end = sequence.first_row + sequence.rows;
    int next = sequence.first_row;
    for (; next < first_draft; ++next) visits_[next] = {next, Visit::kCommitted, Visit::kCommitted};
    for (int r = first_draft; r < end; ++r) {
      if (step.rows[r].parent < first_draft) pending_.push_back({r, Visit::kCommitted, 0});
    }
    while (!pending_.empty()) {
      Visit visit = pending_.back();
      pending_.pop_back();
      const std::size_t waiting = pending_.size();
      int to = visit.to;  // the first child, which tends to have most below it, is visited last
      for (int r = visit.row + 1; r < end; ++r) {
        if (step.rows[r].parent != visit.row) continue;
        pending_.push_back({r, visit.to, to});
        to = visit.to + 1;
      }
      if (pending_.size() == waiting) visit.to = Visit::kDiscarded;
      spare_states_ = std::max(spare_states_, visit.to + 1);
      visits_[next++] = visit;
    }
  }
}

}  // namespace outrider::cpu
