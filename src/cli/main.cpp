#include <new>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "cli/checked_model.h"
#include "cli/commands/commands.h"
#include "cli/flags/command_line.h"
#include "cli/ranks/follower.h"
#include "cli/terminal.h"
#include "ranks/children.h"

namespace outrider {
namespace {

ExitStatus dispatch(const CommandLine& line) {
  if (!line.help.empty()) {
    Terminal(stdout).write(line.help);
    return ExitStatus::kDone;
  }
  log::to_standard_error(line.log_level);
  if (line.verdicts.error_count() > 0) {
    log_findings(line.verdicts);
    return ExitStatus::kBadCommandLine;
  }
  if (line.deployment.rank > 0 && (line.command != Command::kCheck || line.probe)) {
    return run_headless(line.deployment);
  }
  switch (line.command) {
    case Command::kGenerate:
      return run_generate(line);
    case Command::kChat:
      return run_chat(line);
    case Command::kServe:
      return run_serve(line);
    case Command::kBench:
      return run_bench(line);
    case Command::kCompare:
      return run_compare(line);
    case Command::kCheck:
      break;
  }
  return run_check(line);
}

ExitStatus run(const std::vector<std::string>& arguments) {
  log::to_standard_error(log::Level::kInfo);
  try {
    if (const auto brief = ranks::take_brief(arguments)) return run_spawned_rank(*brief);
    return dispatch(parse_command_line(arguments));
  } catch (const UsageError& error) {
    log::error("{}", error.what());
    return ExitStatus::kBadCommandLine;
  } catch (const std::bad_alloc&) {
    log::error("out of memory; try --quantization, or a smaller --kv-cache-memory");
  } catch (const std::exception& error) {
    log::error("{}", error.what());
  }
  return ExitStatus::kBadInput;
}

}  // namespace
}  // namespace outrider

int main(int argc, char** argv) { return static_cast<int>(outrider::run({argv + 1, argv + argc})); }
