#include "layers/linear.h"

namespace outrider {

Linear::Linear(const Binder& binder, std::string_view name, int rows, int cols, bool biased,
               Use use)
    : weight_(binder.matrix(name, rows, cols, use)),
      bias_(biased ? binder.under(name).floats("bias", {rows}) : FloatsHandle()) {}

void Linear::apply(Backend& backend, Matrix in, Output out) const {
  project(backend, {projection(in, out)});
}

Matrix Linear::apply(Scratch& scratch, Matrix in) const {
  const Matrix out = scratch.take(in.rows, rows());
  apply(scratch.backend(), in, {out});
  return out;
}

}  // namespace outrider
