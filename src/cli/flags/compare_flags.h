#pragma once

#include "cli/flags/argument_parser.h"
#include "cli/flags/command_line.h"

namespace outrider {

// OTHER, and the flags that tell the two models apart. Also sets this command's own defaults.
void declare_other_model(const FlagGroup& flags, CommandLine& line);

// Works out both deployments, once the flags that they share are settled.
void settle_other_model(CommandLine& line);

}  // namespace outrider
