#include "cli/flags/rank_flags.h"

#include <fmt/core.h>

#include "cli/flags/values.h"

namespace outrider {
namespace {

using Text = const std::string&;

constexpr int kMaxRanks = 128;
constexpr double kWeek = 7 * 24 * 3600;

}  // namespace

void declare_rank_flags(const FlagGroup& flags, CommandLine& line) {
  DeploymentOptions& options = line.deployment;
  Cluster& cluster = options.cluster;
  flags.value("--tensor-parallel-size", "N",
              "Also -tp. The ranks that share the model, each a process with its own GPU or cores",
              [&](Text n) { options.ranks = read_count(n, 1, kMaxRanks); });
  flags.value("--nnodes", "N", "The machines that the ranks are spread over",
              [&](Text n) { cluster.nodes = read_count(n, 1, kMaxRanks); });
  flags.value("--node-rank", "N", "Which of them this is, from 0",
              [&](Text n) { cluster.node = read_count(n, 0, kMaxRanks - 1); });
  flags.value("--master-addr", "HOST", "Node 0's address on the link, which must be trusted",
              [&](Text host) { cluster.master_address = host; });
  flags.value("--master-port", "N", "Where node 0 listens while the ranks meet (29501)",
              [&](Text n) { cluster.master_port = read_count(n, 1, 65535); });
  flags.toggle("--headless", "Follow node 0 and serve nothing, as every other node does",
               line.headless);
  flags.value("--startup-timeout", "SECONDS", "How long to wait for all nodes to start (300)",
              [&](Text s) { cluster.startup_seconds = read_number(s, 0.1, kWeek); });
  flags.value("--rank-timeout", "SECONDS", "The silence after which a rank counts as lost (15)",
              [&](Text s) { cluster.silence_seconds = read_number(s, 1, kWeek); });
}

void settle_rank_flags(CommandLine& line) {
  DeploymentOptions& options = line.deployment;
  const Cluster& cluster = options.cluster;
  if (options.ranks % cluster.nodes != 0) {
    line.verdicts.error("", "--nnodes",
                        fmt::format("{} nodes cannot share --tensor-parallel-size {} evenly",
                                    cluster.nodes, options.ranks),
                        "give the number of ranks on all nodes together, a multiple of --nnodes");
  }
  if (cluster.node >= cluster.nodes) {
    line.verdicts.error("", "--node-rank",
                        fmt::format("{} is not below --nnodes {}", cluster.node, cluster.nodes),
                        "number the nodes from 0, and give each the same --nnodes");
  }
  if (line.headless && cluster.node == 0) {
    line.verdicts.error("", "--headless", "node 0 takes the requests, so it cannot be headless",
                        "remove it here, or give this node its --node-rank");
  }
  options.rank = cluster.node * (options.ranks / cluster.nodes);
}

}  // namespace outrider
