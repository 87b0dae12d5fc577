#include "layers/linear.h"

#include "layers/sharing.h"

namespace outrider {

Linear::Linear(const Binder& binder, std::string_view name, int rows, int cols, bool biased,
               Use use, Cut cut)
    : weight_(binder.matrix(name, rows, cols, use, cut)) {
  if (!biased) return;
  const FloatsHandle bias = binder.under(name).floats("bias", {rows}, {.share = cut.rows});
  if (cut.cols.index() == 0) bias_ = bias;  // a sum has it once
}

void Linear::apply(Backend& backend, Matrix in, Destination out) const {
  project(backend, {projection(in, out)});
}

Matrix Linear::apply(Scratch& scratch, Matrix in) const {
  const Matrix out = scratch.take(in.rows, rows());
  apply(scratch.backend(), in, {out});
  return out;
}

void Linear::apply_summed(Scratch& scratch, Matrix in, Destination out) const {
  if (out.next != nullptr && out.next->has_value() && weight_.cut().cols.is_whole()) {
    scratch.backend().linear_then_norm(projection(in, out), **out.next);
    return out.next->reset();
  }
  sum_over_ranks(scratch, weight_.cut().cols, out,
                 [&](Destination term) { apply(scratch.backend(), in, term); });
}

}  // namespace outrider
