#include "cli/checked_model.h"
#include "cli/commands/commands.h"
#include "server/server.h"

namespace outrider {

ExitStatus run_serve(const CommandLine& line) {
  CheckedModel model(line);
  const ServedModel& served = model.require_sound();
  check_address(line.server);
  model.load();
  const auto engine = model.deployment().make_engine();
  run_server({engine.get()}, served, line.server);
  return ExitStatus::kDone;
}

}  // namespace outrider
