#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/reference/backend.h"
#include "backend/reference/formulas.h"
#include "base/error.h"

namespace outrider::reference {
namespace {

void norm_run(const float* in, const Norm& norm, float* out) {
  const double mean = norm.centered ? std::accumulate(in, in + norm.width, 0.0) / norm.width : 0;
  double squares = 0;
  for (int i = 0; i < norm.width; ++i) squares += (in[i] - mean) * (in[i] - mean);
  const double root = std::sqrt(squares / norm.width + norm.epsilon);
  for (int i = 0; i < norm.width; ++i) {
    const double weight = norm.weight != nullptr ? norm.weight[i] : 1;
    const double bias = norm.bias != nullptr ? norm.bias[i] : 0;
    out[i] = (in[i] - mean) / root * weight + bias;
  }
}

double activated(double gate, double up, const Activation& activation) {
  const double limit = activation.limit;
  if (limit == 0) return silu(gate) * up;
  const double opened =
      activation.clamp_after_silu ? std::min(silu(gate), limit) : silu(std::min(gate, limit));
  return opened * std::clamp(up, -limit, limit);
}

double gated(double x, Gate f) {
  if (f == Gate::kSigmoid) return sigmoid(x);
  return f == Gate::kSilu ? silu(x) : x;
}

void rotate_head(const Rotary& rotary, int position, float* head) {
  float* turned = head + rotary.first_column;
  for (int j = 0; j < rotary.pairs; ++j) {
    const double angle =
        static_cast<float>(position - rotary.first_position) * rotary.frequencies[j];
    float& first = turned[rotary.adjacent ? 2 * j : j];
    float& second = turned[rotary.adjacent ? 2 * j + 1 : j + rotary.pairs];
    const double a = first;
    const double b = second;
    first = rotary.amplitude * (a * std::cos(angle) - b * std::sin(angle));
    second = rotary.amplitude * (b * std::cos(angle) + a * std::sin(angle));
  }
}

}  // namespace

void ReferenceBackend::norm(const Normalization& normalization) {
  const auto& [in, norm, out, addend, addend_norm] = normalization;
  if (addend.cols > 0) {
    OUTRIDER_ASSERT(addend_norm.width == norm.width);
    this->norm({addend, addend_norm, addend});
    add(in, addend, 1);
  }
  OUTRIDER_ASSERT(in.rows == out.rows && in.cols == out.cols && in.cols % norm.width == 0);
  for (int r = 0; r < in.rows; ++r) {
    for (int c = 0; c < in.cols; c += norm.width) norm_run(in.row(r) + c, norm, out.row(r) + c);
  }
}

void ReferenceBackend::activate(Matrix gate, Matrix up, const Activation& activation, Matrix out) {
  for (int r = 0; r < out.rows; ++r) {
    for (int c = 0; c < out.cols; ++c) {
      out.row(r)[c] = activated(gate.row(r)[c], up.row(r)[c], activation);
    }
  }
}

void ReferenceBackend::add(Matrix x, Matrix y, float factor) {
  OUTRIDER_ASSERT(x.rows == y.rows && x.cols == y.cols);
  for (int r = 0; r < x.rows; ++r) {
    for (int c = 0; c < x.cols; ++c) x.row(r)[c] += double{factor} * y.row(r)[c];
  }
}

void ReferenceBackend::multiply(Matrix x, Matrix gates, Gate f) {
  OUTRIDER_ASSERT(x.rows == gates.rows && x.cols % gates.cols == 0);
  const int covered = x.cols / gates.cols;
  for (int r = 0; r < x.rows; ++r) {
    for (int c = 0; c < x.cols; ++c) x.row(r)[c] *= gated(gates.row(r)[c / covered], f);
  }
}

void ReferenceBackend::scale(Matrix x, float scale, float cap) {
  for (int r = 0; r < x.rows; ++r) {
    for (int c = 0; c < x.cols; ++c) {
      const double scaled = double{scale} * x.row(r)[c];
      x.row(r)[c] = cap != 0 ? cap * std::tanh(scaled / cap) : scaled;
    }
  }
}

void ReferenceBackend::rotate(const StepView& step, const Rotary& rotary, Matrix x) {
  OUTRIDER_ASSERT(x.rows == step.rows.size() && x.cols % rotary.head_width == 0);
  for (int r = 0; r < x.rows; ++r) {
    for (int c = 0; c < x.cols; c += rotary.head_width) {
      rotate_head(rotary, step.rows[r].position, x.row(r) + c);
    }
  }
}

}  // namespace outrider::reference
