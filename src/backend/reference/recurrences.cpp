#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/reference/backend.h"
#include "backend/reference/formulas.h"
#include "base/error.h"
#include "base/function_ref.h"

namespace outrider::reference {
namespace {

// Takes one row into a state and returns the row's output.
using Advance = FunctionRef<std::vector<float>(int row, float* state)>;

// Certain rows advance the sequence's state. A draft row replays its path on a copy of it.
void recur(const StepView& step, std::size_t state_offset, std::size_t state_floats,
           Advance advance, Matrix out) {
  OUTRIDER_ASSERT(out.rows == step.rows.size());
  std::vector<std::vector<float>> outputs(out.rows);
  for (const StepSequence& sequence : step.sequences) {
    auto* state = reinterpret_cast<float*>(sequence.recurrent + state_offset);
    const int first_draft = sequence.first_row + sequence.certain_rows;
    for (int r = sequence.first_row; r < first_draft; ++r) outputs[r] = advance(r, state);
    for (int r = first_draft; r < sequence.first_row + sequence.rows; ++r) {
      std::vector<int> path;
      for (int node = r; node >= first_draft; node = step.rows[node].parent) {
        path.insert(path.begin(), node);
      }
      std::vector<float> draft_state(state, state + state_floats);
      for (const int node : path) outputs[r] = advance(node, draft_state.data());
    }
  }
  for (int r = 0; r < out.rows; ++r) std::copy(outputs[r].begin(), outputs[r].end(), out.row(r));
}

std::vector<double> normalized(const float* x, int width, double factor) {
  std::vector<double> out(x, x + width);
  const double length = std::sqrt(dot(x, x, width) + 1e-6);
  for (double& value : out) value *= factor / length;
  return out;
}

// The logarithm of what key channel `i` of a head's state keeps.
double log_decay(const DeltaRule& rule, const float* decay, int head, int i) {
  const double rate = std::exp(double{rule.a_log[head]});
  const int column = rule.decay_per_channel ? head * rule.key_width + i : head;
  const double x = double{decay[column]} + rule.decay_bias[column];
  if (rule.decay_per_channel) return rule.lower_bound * sigmoid(rate * x);
  return -rate * (std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))));
}

// The state is [value heads, key width, value width].
std::vector<float> delta_step(const DeltaRule& rule, const float* qkv, const float* decay,
                              const float* beta, float* state) {
  const int keys = rule.key_width;
  const int values = rule.value_width;
  std::vector<float> out;
  for (int h = 0; h < rule.value_heads; ++h) {
    const int key_head = h / (rule.value_heads / rule.key_heads);
    const auto q = normalized(qkv + key_head * keys, keys, 1 / std::sqrt(keys));
    const auto k = normalized(qkv + (rule.key_heads + key_head) * keys, keys, 1);
    const float* v = qkv + 2 * rule.key_heads * keys + h * values;
    const Matrix s{state + h * keys * values, keys, values, values};
    for (int i = 0; i < keys; ++i) {
      const double kept = std::exp(log_decay(rule, decay, h, i));
      for (int j = 0; j < values; ++j) s.row(i)[j] *= kept;
    }
    for (int j = 0; j < values; ++j) {
      double recalled = 0;
      for (int i = 0; i < keys; ++i) recalled += s.row(i)[j] * k[i];
      const double delta = sigmoid(beta[h]) * (v[j] - recalled);
      double answer = 0;
      for (int i = 0; i < keys; ++i) {
        s.row(i)[j] += k[i] * delta;
        answer += s.row(i)[j] * q[i];
      }
      out.push_back(answer);
    }
  }
  return out;
}

}  // namespace

// The state is [taps - 1, channels], oldest first.
void ReferenceBackend::convolve(const StepView& step, const Convolution& convolution, Matrix in,
                                Matrix out) {
  const int channels = in.cols;
  const int taps = convolution.taps;
  const int state_floats = (taps - 1) * channels;
  const auto advance = [&](int row, float* state) {
    std::vector<float> window(state, state + state_floats);
    window.insert(window.end(), in.row(row), in.row(row) + channels);
    std::copy(window.begin() + channels, window.end(), state);
    std::vector<float> result;
    for (int c = 0; c < channels; ++c) {
      double sum = 0;
      for (int t = 0; t < taps; ++t) {
        sum += double{convolution.weights[c * taps + t]} * window[t * channels + c];
      }
      result.push_back(silu(sum));
    }
    return result;
  };
  recur(step, convolution.state_offset, state_floats, advance, out);
}

void ReferenceBackend::delta_rule(const StepView& step, const DeltaRule& rule, Matrix qkv,
                                  Matrix decay, Matrix beta, Matrix out) {
  const auto advance = [&](int row, float* state) {
    return delta_step(rule, qkv.row(row), decay.row(row), beta.row(row), state);
  };
  const int state_floats = rule.value_heads * rule.key_width * rule.value_width;
  recur(step, rule.state_offset, state_floats, advance, out);
}

void ReferenceBackend::convolve_block(const StepView& step, const BlockConvolution& convolution,
                                      Matrix dynamic, Matrix in, Matrix out) {
  const int groups = in.cols / convolution.group;
  for (int r = 0; r < in.rows; ++r) {
    const int j = r - step.sequences[step.rows[r].sequence].first_row;
    for (int c = 0; c < in.cols; ++c) {
      double sum = 0;
      for (int t = 0; t < convolution.taps && t <= j; ++t) {
        const double weight = double{convolution.base[t * in.cols + c]} +
                              dynamic.row(r)[t * groups + c / convolution.group];
        sum += weight * in.row(r - t)[c];
      }
      out.row(r)[c] = sum;
    }
  }
}

}  // namespace outrider::reference
