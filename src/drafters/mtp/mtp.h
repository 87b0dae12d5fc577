#pragma once

#include <memory>

#include "pairing/drafter.h"

namespace outrider {

// The target's own MTP layers. Null, with a finding, if its family or its files have none.
std::unique_ptr<Drafter> build_mtp(const Pairing& pairing);

}  // namespace outrider
