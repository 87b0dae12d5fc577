#pragma once

#include <string_view>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"

namespace outrider {

// Reports the keys of the checkpoint's config that are not among `read` and may matter to `family`.
// One that is known to change a model is an error, as is an override. Any other is a warning.
void audit_config(const Checkpoint& checkpoint, const ReadValues& read, std::string_view family,
                  Findings& findings);

}  // namespace outrider
