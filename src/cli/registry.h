#pragma once

#include <memory>

#include "layers/layer.h"
#include "pairing/drafter.h"
#include "pairing/target.h"

namespace outrider {

using FamilyBuilder = TargetParts (*)(const Blueprint& root);
using DrafterBuilder = std::unique_ptr<Drafter> (*)(const Pairing& pairing);

// Null, with a finding, for a family that is not known.
FamilyBuilder find_family(const Binder& binder);

// Null if the files are no kind of drafter that reads a target, so perhaps a draft model.
DrafterBuilder find_drafter(const Binder& binder);

}  // namespace outrider
