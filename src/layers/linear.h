#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "checkpoint/binder.h"
#include "ops/backend.h"
#include "state/scratch.h"

namespace outrider {

// A norm that is due once a result is complete. Whoever runs it also clears it.
using PendingNorm = std::optional<Normalization>;

// Where a result goes. Adding straight to the residual stream saves an op.
struct Destination {
  Matrix matrix;
  bool accumulate = false;
  PendingNorm* next = nullptr;  // may run in one op with the result's last product
};

class Linear {
 public:
  Linear() = default;
  explicit Linear(MatrixHandle weight, FloatsHandle bias = {}) : weight_(weight), bias_(bias) {}
  // Binds name.weight [rows, cols], and name.bias if `biased`.
  Linear(const Binder& binder, std::string_view name, int rows, int cols, bool biased = false,
         Use use = Use::kLayer, Cut cut = {});

  explicit operator bool() const { return static_cast<bool>(weight_); }
  int rows() const { return weight_.rows(); }  // these two are this rank's
  int cols() const { return weight_.cols(); }
  const Weight& weight() const { return weight_.weight(); }
  bool biased() const { return bias_.data() != nullptr; }

  Projection projection(Matrix in, Destination out) const {
    return {in, &weight_.weight(), out.matrix, bias_.data(), out.accumulate};
  }
  void apply(Backend& backend, Matrix in, Destination out) const;
  Matrix apply(Scratch& scratch, Matrix in) const;
  // Where the ranks divide the columns, those give one rank's term, and this the sum of them all.
  // It must complete the result, since it may run the destination's norm.
  void apply_summed(Scratch& scratch, Matrix in, Destination out) const;

 private:
  MatrixHandle weight_;
  FloatsHandle bias_;
};

// Runs several projections as one op.
inline void project(Backend& backend, std::initializer_list<Projection> projections) {
  backend.linear({projections.begin(), projections.size()});
}

}  // namespace outrider
