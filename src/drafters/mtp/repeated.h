#pragma once

#include <memory>

#include "drafters/chained_drafter.h"

namespace outrider {

// A predictor that reads the target's final state, and then its own for each further draft.
// `parts` has the method's names, and the layout that the predictor was bound in.
std::unique_ptr<Drafter> make_repeated_drafter(const Pairing& pairing, ChainParts parts,
                                               Predictor predictor,
                                               const MtpDescription& habits = {});

}  // namespace outrider
