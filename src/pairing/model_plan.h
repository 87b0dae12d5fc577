#pragma once

#include <memory>

#include "checkpoint/binder.h"
#include "pairing/drafter.h"
#include "pairing/target.h"

namespace outrider {

using FamilyBuilder = TargetParts (*)(const Blueprint& root);
using DrafterBuilder = std::unique_ptr<Drafter> (*)(const Pairing& pairing);

// Builds a family's model over the binder's whole checkpoint, and reports every fault.
std::unique_ptr<Target> plan_target(FamilyBuilder build, const Binder& binder, DType cache_type);

// Reports a drafter's tensors and config keys that nobody asked for, and all faults so far.
void finish_binding(const Binder& binder);

}  // namespace outrider
