#pragma once

#include "base/error.h"

namespace outrider::jinja {

// Counts one level of recursion while it lives, and throws an Error past the limit.
class Nesting {
 public:
  Nesting(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) fail("nested more than {} levels deep", limit);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace outrider::jinja
