#include "base/log.h"
#include "base/progress.h"
#include "cli/checked_model.h"
#include "cli/commands/commands.h"
#include "cli/device_choice.h"
#include "cli/ranks/replica_set.h"
#include "server/server.h"

namespace outrider {
namespace {

void log_cache_budget(const Deployment& deployment) {
  const std::uint64_t bytes = deployment.engine_options().state_bytes;
  std::uint64_t per_token = deployment.target_report()->cache_bytes_per_token;
  if (const auto& drafter = deployment.drafter_report())
    per_token += drafter->cache_bytes_per_token;
  std::string budget = format_bytes(bytes);
  if (per_token > 0) budget += fmt::format(" (up to {} tokens)", bytes / per_token);
  const DeploymentOptions& options = deployment.options();
  if (options.ranks > 1) budget += " on each rank";
  if (options.replicas > 1) budget += fmt::format(" in each of {} replicas", options.replicas);
  log::info("The cache may grow to {}, cached prefixes included; --kv-cache-memory changes that",
            budget);
}

}  // namespace

ExitStatus run_serve(const CommandLine& line) {
  CheckedModel model(line);
  const ServedModel& served = model.require_sound();
  ReplicaSet replicas(model.deployment());
  check_address(line.server);
  if (const std::string& why = model.deployment().device().why_no_gpu(); !why.empty()) {
    log::info("Serving from the CPU, since {}", why);
  }
  model.load();
  const std::vector<Engine*> engines = replicas.start();
  log_cache_budget(model.deployment());
  run_server(engines, served, line.server);
  return ExitStatus::kDone;
}

}  // namespace outrider
