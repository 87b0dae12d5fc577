#pragma once

#include <optional>
#include <string>

#include "cli/flags/argument_parser.h"
#include "cli/flags/command_line.h"

namespace outrider {

// --log-level, and vLLM's other ways to say the same.
class LogFlags {
 public:
  explicit LogFlags(CommandLine& line) : line_(line) {}

  void declare(const FlagGroup& flags);
  void finish();

 private:
  CommandLine& line_;
  std::optional<log::Level> level_;
  std::string config_;  // --logging-config
  bool log_requests_ = false;
  bool no_statistics_ = false;
};

}  // namespace outrider
