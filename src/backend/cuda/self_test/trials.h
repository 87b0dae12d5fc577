#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/cuda/self_test/rig.h"

namespace outrider::cuda {

// A small use of one op. A trial leans only on ops that earlier trials have passed.
struct Trial {
  std::string name;
  std::function<void(Rig&)> run;
  // Of the largest value in a result. It is there to catch a wrong kernel, not a wrong rounding.
  float tolerance = 1e-4F;
};

// Between them they launch every kernel that this precision uses.
std::vector<Trial> list_trials(Precision precision, int multiprocessors);

}  // namespace outrider::cuda
