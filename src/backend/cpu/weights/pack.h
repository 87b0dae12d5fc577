#pragma once

#include <memory>

#include "backend/cpu/weights/workshop.h"
#include "ops/weight.h"

namespace outrider::cpu {

std::unique_ptr<Weight> pack_weight(Workshop& workshop, WeightArena& arena,
                                    const StoredMatrix& stored, Quantization quantization);

}  // namespace outrider::cpu
