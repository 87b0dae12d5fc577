#include "layers/norm.h"

namespace outrider {

RmsNorm::RmsNorm(const Binder& binder, std::string_view name, int width, NormStyle style)
    : norm_{width, style.epsilon},
      weight_(binder.under(name).floats("weight", {width},
                                        {.offset = style.one_plus ? 1.0F : 0.0F, .dummy = 1})) {}

RmsNorm RmsNorm::unweighted(int width, float epsilon) {
  RmsNorm result;
  result.norm_ = {width, epsilon};
  return result;
}

Norm RmsNorm::settings() const {
  Norm norm = norm_;
  norm.weight = weight_.data();
  return norm;
}

void RmsNorm::apply(Backend& backend, Matrix in, Matrix out) const {
  if (*this) {
    backend.norm({in, settings(), out});
  } else if (in.data != out.data) {
    backend.assign(out, in);
  }
}

Matrix RmsNorm::apply(Scratch& scratch, Matrix in) const {
  if (!*this) return in;
  const Matrix out = scratch.take(in.rows, in.cols);
  apply(scratch.backend(), in, out);
  return out;
}

}  // namespace outrider
