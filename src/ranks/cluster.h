#pragma once

#include <string>

namespace outrider {

// The machines that the ranks of one model are spread over, evenly and in order.
struct Cluster {
  int nodes = 1;
  int node = 0;  // this one
  std::string master_address = "127.0.0.1";
  int master_port = 29501;
  double startup_seconds = 300;  // for all ranks to arrive
  double silence_seconds = 15;   // after which a rank counts as lost
};

}  // namespace outrider
