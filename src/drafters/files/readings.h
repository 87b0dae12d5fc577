#pragma once

#include <vector>

#include "layers/rope.h"
#include "pairing/drafter.h"

// The settings of a Reading that several kinds of drafter have.
namespace outrider {

// Offers every tap one boundary up, and one down: configs count either layers or boundaries.
void offer_shifted_taps(const Pairing& pairing, const std::vector<int>& boundaries);

// The last boundary, before or after the target's final norm.
Tap choose_final_tap(const Pairing& pairing, bool normed);

// Sets the rotary base, and offers the target's and the usual ones.
void choose_rotary_base(const Pairing& pairing, RopeSettings& rope);

}  // namespace outrider
