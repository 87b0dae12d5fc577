#include "backend/cuda/host/options.h"

#include <cstdlib>
#include <sstream>
#include <string>

#include "base/error.h"

namespace outrider::cuda {

DeviceOptions options_from_environment(int ordinal) {
  DeviceOptions options{ordinal};
  const char* list = std::getenv("OUTRIDER_CUDA_DISABLE");
  std::istringstream names(list == nullptr ? "" : list);
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    if (name == "graphs") {
      options.graphs = false;
    } else if (name == "overlap") {
      options.overlap = false;
    } else if (name == "prefetch") {
      options.prefetch = false;
    } else if (name == "pool") {
      options.pool = false;
    } else if (name == "queue") {
      options.queue = false;
    } else {
      fail("OUTRIDER_CUDA_DISABLE: '{}' is unknown; list graphs, overlap, prefetch, pool or queue",
           name);
    }
  }
  return options;
}

}  // namespace outrider::cuda
