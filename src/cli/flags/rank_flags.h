#pragma once

#include "cli/flags/argument_parser.h"
#include "cli/flags/command_line.h"

namespace outrider {

void declare_rank_flags(const FlagGroup& flags, CommandLine& line);
// Reports flags that contradict each other, and works out which rank this process is.
void settle_rank_flags(CommandLine& line);

}  // namespace outrider
