#include <algorithm>
#include <cmath>

#include "backend/cpu/ops/vector_backend.h"
#include "backend/cpu/ops/vector_math.h"

OUTRIDER_SET_BEGIN
namespace {

// A convolution over one run of channels. Its state is [taps - 1, channels], oldest first.
class ChannelRun {
 public:
  static constexpr int kWidth = 256;

  ChannelRun(const StepView& step, const Convolution& convolution, Matrix in, Matrix out, int first,
             Workspace& workspace)
      : step_(step),
        taps_(convolution.taps),
        channels_(in.cols),
        width_(std::min(kWidth, in.cols - first)),
        state_offset_(convolution.state_offset + first * sizeof(float)),
        in_(in.columns(first, width_)),
        out_(out.columns(first, width_)),
        weights_(workspace.inputs.reserve<float>(taps_ * kWidth)),
        next_state_(workspace.states.reserve<float>(taps_ * kWidth)),
        window_(workspace.scores.reserve<const float*>(taps_)) {
    const float* stored = convolution.weights + first * taps_;
    for (int t = 0; t < taps_; ++t) {
      for (int c = 0; c < width_; ++c) weights_[t * kWidth + c] = stored[c * taps_ + t];
    }
  }

  // A row reads only lower rows, so from the top down the output may overwrite the input.
  void run(const StepSequence& sequence) {
    auto* state = reinterpret_cast<float*>(sequence.recurrent + state_offset_);
    const int kept = sequence.certain_rows > 0 ? taps_ - 1 : 0;
    find_window(sequence, state, sequence.first_row + sequence.certain_rows - 1, kept);
    for (int t = 0; t < kept; ++t) std::copy_n(window_[t], width_, next_state_ + t * kWidth);
    for (int r = sequence.first_row + sequence.rows - 1; r >= sequence.first_row; --r) {
      find_window(sequence, state, r, taps_);
      filter(out_.row(r));
    }
    for (int t = 0; t < kept; ++t)
      std::copy_n(next_state_ + t * kWidth, width_, state + t * channels_);
  }

 private:
  // Points the window at the last `count` inputs on the path to `row`, oldest first.
  void find_window(const StepSequence& sequence, const float* state, int row, int count) {
    const int last_certain = sequence.first_row + sequence.certain_rows - 1;
    for (int t = count - 1; t >= 0; --t) {
      const int before_step = sequence.first_row - row;
      window_[t] = before_step > 0 ? state + (taps_ - 1 - before_step) * channels_ : in_.row(row);
      row = row > last_certain ? std::max(step_.rows[row].parent, last_certain) : row - 1;
    }
  }

  void filter(float* out) const {
    for (int c = 0, left = width_; left > 0; c += kLanes, left -= kLanes) {
      Floats sum{};
      for (int t = 0; t < taps_; ++t) {
        sum = mul_add(load_up_to(weights_ + t * kWidth + c, left), load_up_to(window_[t] + c, left),
                      sum);
      }
      store_up_to(out + c, silu(sum), left);
    }
  }

  const StepView& step_;
  const int taps_;
  const int channels_;
  const int width_;
  const std::size_t state_offset_;
  const Matrix in_;
  const Matrix out_;
  float* const weights_;     // [taps, kWidth]
  float* const next_state_;  // likewise
  const float** const window_;
};

// What one row gives one head of the delta rule. The arrays are key_width long.
struct DeltaInputs {
  float* key;
  float* kept;        // the share of each key channel's state that survives
  float* kept_key;    // kept * key
  float* kept_query;  // kept * query
  float overlap;      // query · key
  float beta;
};

DeltaInputs prepare_delta(const DeltaRule& rule, int head, const float* qkv, const float* decay,
                          float beta, Scratch& scratch) {
  const int width = rule.key_width;
  const int padded = round_up(width, kLanes);
  auto* memory = scratch.reserve<float>(4 * padded);
  DeltaInputs inputs{memory, memory + padded,          memory + 2 * padded, memory + 3 * padded,
                     0,      1 / (1 + std::exp(-beta))};
  const float* query = qkv + head / (rule.value_heads / rule.key_heads) * width;
  const float* key = query + rule.key_heads * width;
  const float query_factor = 1 / std::sqrt((sum_of_squares(query, width) + 1e-6F) * width);
  const float key_factor = 1 / std::sqrt(sum_of_squares(key, width) + 1e-6F);
  const float rate = std::exp(rule.a_log[head]);
  Floats overlaps{};
  Floats kept{};
  if (!rule.decay_per_channel) {
    const float x = decay[head] + rule.decay_bias[head];
    kept = exp(splat(-rate * (x > 20 ? x : std::log1p(std::exp(x)))));
  }
  for (int i = 0, left = width; left > 0; i += kLanes, left -= kLanes) {
    if (rule.decay_per_channel) {
      const int column = head * width + i;
      const Floats x =
          load_up_to(decay + column, left) + load_up_to(rule.decay_bias + column, left);
      kept = exp(rule.lower_bound * sigmoid(rate * x));
    }
    const Floats unit_key = key_factor * load_up_to(key + i, left);
    const Floats unit_query = query_factor * load_up_to(query + i, left);
    overlaps = mul_add(unit_query, unit_key, overlaps);
    store(inputs.key + i, unit_key);
    store(inputs.kept + i, kept);
    store(inputs.kept_key + i, kept * unit_key);
    store(inputs.kept_query + i, kept * unit_query);
  }
  inputs.overlap = sum_of(overlaps);
  return inputs;
}

// The value channels of a state do not interact, so it is stored and advanced in bands of them,
// [key_width, width] each, that stay in the nearest cache between the two passes. A band is
// kVectors whole vectors wide, or one vector that may be partial. The first pass gives the output,
// as (decayed S)ᵀq + (q · k) delta, so the second is skipped if `to` is null.
template <int kVectors>
void advance_band(const DeltaInputs inputs, int key_width, int partial_width, const float* from,
                  float* to, const float* value, float* out) {
  const int width = kVectors == 1 ? partial_width : kVectors * kLanes;
  Floats delta[kVectors] = {};
  Floats answer[kVectors] = {};
  for (int i = 0; i < key_width; ++i) {
    OUTRIDER_UNROLL
    for (int n = 0; n < kVectors; ++n) {
      const Floats state = load_up_to(from + i * width + n * kLanes, width);
      delta[n] = mul_add(splat(inputs.kept_key[i]), state, delta[n]);
      answer[n] = mul_add(splat(inputs.kept_query[i]), state, answer[n]);
    }
  }
  OUTRIDER_UNROLL
  for (int n = 0; n < kVectors; ++n) {
    delta[n] = inputs.beta * (load_up_to(value + n * kLanes, width) - delta[n]);
    store_up_to(out + n * kLanes, mul_add(splat(inputs.overlap), delta[n], answer[n]), width);
  }
  if (to == nullptr) return;
  for (int i = 0; i < key_width; ++i) {
    const Floats kept = splat(inputs.kept[i]);
    const Floats key = splat(inputs.key[i]);
    OUTRIDER_UNROLL
    for (int n = 0; n < kVectors; ++n) {
      const int at = i * width + n * kLanes;
      if (n * kVectorBytes % kCacheLine == 0)
        __builtin_prefetch(from + key_width * width + at, 0, kPrefetchIntoL2);
      store_up_to(to + at, mul_add(key, delta[n], kept * load_up_to(from + at, width)), width);
    }
  }
}

void advance_head(const DeltaRule& rule, const DeltaInputs& inputs, const float* from, float* to,
                  const float* value, float* out) {
  constexpr int kWide = 4;
  for (int c = 0; c < rule.value_width;) {
    const int left = rule.value_width - c;
    const bool wide = left >= kWide * kLanes;
    const int width = wide ? kWide * kLanes : std::min(left, kLanes);
    const int band = c * rule.key_width;
    (wide ? advance_band<kWide> : advance_band<1>)(inputs, rule.key_width, width, from + band,
                                                   to != nullptr ? to + band : nullptr, value + c,
                                                   out + c);
    c += width;
  }
}

// out += (base + dynamic) * in, over one group of channels.
void add_tap(const float* base, float dynamic, const float* in, int count, float* out) {
  for (int c = 0, left = count; left > 0; c += kLanes, left -= kLanes) {
    const Floats weights = load_up_to(base + c, left) + dynamic;
    store_up_to(out + c, mul_add(weights, load_up_to(in + c, left), load_up_to(out + c, left)),
                left);
  }
}

}  // namespace

void VectorBackend::convolve(const StepView& step, const Convolution& convolution, Matrix in,
                             Matrix out) {
  if (in.rows == 0) return;
  const std::size_t cost = (in.rows + 2) * convolution.taps * ChannelRun::kWidth;
  for_each(divide_up(in.cols, ChannelRun::kWidth), cost, [&](int item, Workspace& workspace) {
    ChannelRun channels(step, convolution, in, out, item * ChannelRun::kWidth, workspace);
    for (const StepSequence& sequence : step.sequences) channels.run(sequence);
  });
}

void VectorBackend::convolve_block(const StepView& step, const BlockConvolution& convolution,
                                   Matrix dynamic, Matrix in, Matrix out) {
  for_each(in.rows, convolution.taps * in.cols, [&](int r, Workspace&) {
    const int earlier = r - step.sequences[step.rows[r].sequence].first_row;
    const float* offset = dynamic.row(r);
    std::fill_n(out.row(r), in.cols, 0.F);
    for (int t = 0; t < std::min(convolution.taps, earlier + 1); ++t) {
      for (int c = 0; c < in.cols; c += convolution.group) {
        add_tap(convolution.base + t * in.cols + c, *offset++, in.row(r - t) + c, convolution.group,
                out.row(r) + c);
      }
    }
  });
}

void VectorBackend::delta_rule(const StepView& step, const DeltaRule& rule, Matrix qkv,
                               Matrix decay, Matrix beta, Matrix out) {
  if (qkv.rows == 0) return;
  visit_order_.plan(step);
  const int sequences = static_cast<int>(step.sequences.size());
  const std::size_t head_floats = rule.key_width * rule.value_width;
  const std::size_t cost = head_floats * divide_up(qkv.rows, sequences);
  for_each(sequences * rule.value_heads, cost, [&](int item, Workspace& workspace) {
    const StepSequence& sequence = step.sequences[item / rule.value_heads];
    const int head = item % rule.value_heads;
    auto* committed = reinterpret_cast<float*>(sequence.recurrent + rule.state_offset);
    auto* spares = workspace.states.reserve<float>(visit_order_.spare_states() * head_floats);
    const auto state = [&](int index) -> float* {
      if (index == Visit::kDiscarded) return nullptr;
      return index == Visit::kCommitted ? committed + head * head_floats
                                        : spares + index * head_floats;
    };
    const int column = head * rule.value_width;
    for (const auto& [r, from, to] : visit_order_.of(sequence)) {
      const DeltaInputs inputs =
          prepare_delta(rule, head, qkv.row(r), decay.row(r), beta.row(r)[head], workspace.inputs);
      const float* value = qkv.row(r) + 2 * rule.key_heads * rule.key_width + column;
      advance_head(rule, inputs, state(from), state(to), value, out.row(r) + column);
    }
  });
}

OUTRIDER_SET_END
