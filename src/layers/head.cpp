#include "layers/head.h"

#include <algorithm>

#include "layers/linear.h"

namespace outrider {

Head Head::screened(const Binder& binder, MatrixHandle weight) {
  Head head(weight);
  head.screen_ = binder.screen(weight);
  return head;
}

Matrix Head::apply(Scratch& scratch, Matrix hidden) const {
  if (!screen_) return Linear(weight_).apply(scratch, hidden);
  constexpr int kFinalists = 48;
  constexpr float kNegligible = 0x1p-40F;  // keeps the rough logits' order, and nothing else
  const Matrix logits = Linear(screen_).apply(scratch, hidden);
  scratch.backend().scale(logits, kNegligible, 0);
  scratch.backend().rescore_best(logits, std::min(kFinalists, logits.cols), weight_.weight(),
                                 hidden);
  return logits;
}

}  // namespace outrider
