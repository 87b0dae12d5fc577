#pragma once

#include <set>
#include <string>

#include "checkpoint/checkpoint.h"

// --hf-overrides.
namespace outrider {

// Merges the source's overrides into the config, each key where the model will look for it.
// Throws an Error if they are no JSON object.
void apply_overrides(const CheckpointSource& source, Json& config);

// The names of the keys that they set, at any depth.
std::set<std::string> overridden_keys(const CheckpointSource& source);

}  // namespace outrider
