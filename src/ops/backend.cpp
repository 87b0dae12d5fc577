#include "ops/backend.h"

namespace outrider {

void Backend::linear_then_activate(const Projection& gate, const Projection& up,
                                   const Activation& activation) {
  const Projection both[] = {gate, up};
  linear(both);
  activate(gate.out, up.out, activation, gate.out);
}

void Backend::linear_then_norm(const Projection& projection, const Normalization& normalization) {
  linear({&projection, 1});
  norm(normalization);
}

}  // namespace outrider
