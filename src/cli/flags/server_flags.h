#pragma once

#include "cli/flags/argument_parser.h"
#include "cli/flags/command_line.h"

namespace outrider {

void declare_server_flags(const FlagGroup& command, CommandLine& line);
// Fills in what follows from the model's name and the environment, and reports contradictions.
void settle_server_flags(CommandLine& line);

}  // namespace outrider
