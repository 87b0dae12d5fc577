#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace outrider {

void abort_on_broken_invariant(const char* condition, const char* file, int line) {
  fmt::print(stderr, "outrider: internal error at {}:{}: {} does not hold. Please report this.\n",
             file, line, condition);
  std::abort();
}

}  // namespace outrider
