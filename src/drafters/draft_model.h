#pragma once

#include <memory>

#include "pairing/drafter.h"

namespace outrider {

// A separate model of any family, which has the target's tokenizer.
std::unique_ptr<Drafter> make_draft_model(std::unique_ptr<Target> model, const Pairing& pairing);

}  // namespace outrider
