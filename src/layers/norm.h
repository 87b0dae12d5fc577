#pragma once

#include <string_view>

#include "checkpoint/binder.h"
#include "state/scratch.h"

namespace outrider {

struct NormStyle {
  float epsilon;
  bool one_plus = false;  // the scale is 1 + weight
};

// An RMS norm over each run of `width` columns, so that it also serves head by head.
// A default one is absent, and changes nothing.
class RmsNorm {
 public:
  RmsNorm() = default;
  RmsNorm(const Binder& binder, std::string_view name, int width, NormStyle style);
  static RmsNorm unweighted(int width, float epsilon);

  void apply(Backend& backend, Matrix in, Matrix out) const;
  Matrix apply(Scratch& scratch, Matrix in) const;  // `in` itself if absent
  explicit operator bool() const { return norm_.width != 0; }
  Norm settings() const;  // for an op; of no width if absent

 private:
  Norm norm_{};
  FloatsHandle weight_;
};

}  // namespace outrider
