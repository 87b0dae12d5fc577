#pragma once

#include "drafters/block/description.h"

namespace outrider {

// What a drafter's declared type implies, where its keys are silent.
struct ImpliedExtensions {
  bool selector = false;
  int markov_rank = 0;
};

// Reads what DFlash2 and DSpark add to DFlash, whose keys are the same in every dialect.
void read_extensions(const Binder& binder, ImpliedExtensions implied,
                     BlockDescription& description);

}  // namespace outrider
