#pragma once

#include "base/error.h"

namespace outrider {

// A back end could not allocate. Unlike std::bad_alloc, it says how much was wanted and what to do.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace outrider
