#pragma once

#include "checkpoint/binder.h"
#include "state/scratch.h"

namespace outrider {

// Turns hidden vectors into logits, which every rank gets whole.
//
// A drafter's head is often most of what its pass reads, and 4-bit logits cost it a seventh of its
// accepted tokens. So a 4-bit copy only screens for the best few tokens, which the head itself then
// scores. All other logits are minus infinity.
class Head {
 public:
  Head() = default;
  explicit Head(MatrixHandle weight) : weight_(weight) {}
  // The screen joins the binder's plan. `weight` may be another model's.
  static Head screened(const Binder& binder, MatrixHandle weight);

  Matrix apply(Scratch& scratch, Matrix hidden) const;

 private:
  void score(Backend& backend, Matrix hidden, Matrix logits) const;  // this rank's tokens

  MatrixHandle weight_;
  MatrixHandle screen_;
};

}  // namespace outrider
