#include "layers/head.h"

#include <algorithm>

#include "layers/sharing.h"

namespace outrider {

Head Head::screened(const Binder& binder, MatrixHandle weight) {
  Head head(weight);
  head.screen_ = binder.screen(weight);
  return head;
}

Matrix Head::apply(Scratch& scratch, Matrix hidden) const {
  const Matrix logits = scratch.take(hidden.rows, weight_.whole_rows());
  join_over_ranks(scratch, weight_.cut().rows, logits,
                  [&](Matrix part) { score(scratch.backend(), hidden, part); });
  return logits;
}

void Head::score(Backend& backend, Matrix hidden, Matrix logits) const {
  if (!screen_) return Linear(weight_).apply(backend, hidden, {logits});
  constexpr int kFinalists = 48;
  constexpr float kNegligible = 0x1p-40F;  // keeps the rough logits' order, and nothing else
  Linear(screen_).apply(backend, hidden, {logits});
  backend.scale(logits, kNegligible, 0);
  backend.rescore_best(logits, std::min(kFinalists, logits.cols), weight_.weight(), hidden);
}

}  // namespace outrider
