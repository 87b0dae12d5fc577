#pragma once

#include <span>
#include <vector>

#include "backend/cpu/weights/multiplication.h"
#include "backend/cpu/weights/workshop.h"
#include "ops/arguments.h"

namespace outrider::cpu {

// Runs a list of projections together: one parallel loop prepares inputs, and one multiplies.
// Their outputs must not overlap.
class Linear {
 public:
  explicit Linear(Workshop& workshop) : workshop_(workshop) {}

  void run(std::span<const Projection> projections);

 private:
  void prepare_inputs();
  void multiply();

  Workshop& workshop_;
  std::vector<Multiplication> parts_;
  std::vector<int> ends_;  // of each part's tasks, in the loop that is running
  Scratch inputs_;
};

}  // namespace outrider::cpu
