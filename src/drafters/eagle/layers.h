#pragma once

#include <memory>
#include <optional>

#include "drafters/chained_drafter.h"
#include "drafters/files/stack.h"

namespace outrider {

// The first layer of every EAGLE reads its input in its own way.
struct FirstLayer {
  std::unique_ptr<Residual> mixer_residual;
  std::optional<int> input_width;
};

// Adds the layers to `parts`, with whichever biases are stored.
void bind_eagle_layers(const Binder& binder, const StackSettings& stack, FirstLayer first,
                       ChainParts& parts);

}  // namespace outrider
