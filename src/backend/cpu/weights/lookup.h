#pragma once

#include <span>

#include "backend/cpu/weights/workshop.h"
#include "base/token.h"
#include "ops/weight.h"

// The ops of Backend that read single rows of a packed matrix.
namespace outrider::cpu {

void embed(Workshop& workshop, const Weight& table, std::span<const Token> tokens, Matrix out);

void rescore_best(Workshop& workshop, Matrix scores, int count, const Weight& codebook,
                  Matrix queries);

}  // namespace outrider::cpu
