#include "base/peak_memory.h"

#include <fstream>
#include <string>

namespace outrider {

// Not getrusage(), whose figure starts from the parent process's.
std::uint64_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace outrider
