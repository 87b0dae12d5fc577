#pragma once

#include "base/error.h"

namespace outrider {

// The request is sound, but others have taken what it needs (HTTP 503).
class Overloaded : public Error {
 public:
  using Error::Error;
};

}  // namespace outrider
