// The ops that weigh experts and residual streams.

#include <algorithm>
#include <cmath>

#include "backend/cpu/ops/vector_backend.h"
#include "backend/cpu/ops/vector_math.h"

OUTRIDER_SET_BEGIN
namespace {

// `out` may be `in`.
void softmax(const float* in, int count, float* out) {
  const float largest = *std::max_element(in, in + count);
  Floats sums{};
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    const Floats odds = exp(load_up_to(in + i, left) - largest);
    sums += lane_numbers() < left ? odds : Floats{};
    store_up_to(out + i, odds, left);
  }
  const float total = sum_of(sums);
  for (int i = 0; i < count; ++i) out[i] /= total;
}

void sigmoids(const float* in, int count, float* out) {
  for (int i = 0, left = count; left > 0; i += kLanes, left -= kLanes) {
    store_up_to(out + i, sigmoid(load_up_to(in + i, left)), left);
  }
}

// Divides each of a square's n lines by its sum plus epsilon.
void balance(float* square, int n, int between_lines, int along_line, float epsilon) {
  for (int i = 0; i < n; ++i) {
    float* line = square + i * between_lines;
    float sum = epsilon;
    for (int j = 0; j < n; ++j) sum += line[j * along_line];
    for (int j = 0; j < n; ++j) line[j * along_line] /= sum;
  }
}

void weigh_row(const StreamMixing& mixing, float* row) {
  const int n = mixing.streams;
  float* square = row + 2 * n;
  for (int i = 0; i < (2 + n) * n; ++i) {
    row[i] = mixing.scale[std::min(i / n, 2)] * row[i] + mixing.base[i];
  }
  sigmoids(row, 2 * n, row);
  for (int i = 0; i < n; ++i) {
    row[i] += mixing.epsilon;
    row[n + i] *= 2;
    softmax(square + i * n, n, square + i * n);
  }
  for (int i = 0; i < n * n; ++i) square[i] += mixing.epsilon;
  balance(square, n, 1, n, mixing.epsilon);
  for (int done = 1; done < mixing.iterations; ++done) {
    balance(square, n, n, 1, mixing.epsilon);
    balance(square, n, 1, n, mixing.epsilon);
  }
}

void read_row(const float* streams, const float* pre, int n, int width, float* out) {
  for (int c = 0, left = width; left > 0; c += kLanes, left -= kLanes) {
    Floats sum{};
    for (int i = 0; i < n; ++i) {
      sum = mul_add(splat(pre[i]), load_up_to(streams + i * width + c, left), sum);
    }
    store_up_to(out + c, sum, left);
  }
}

// `before` has room for n vectors.
void write_row(float* streams, const float* post, const float* update, int n, int width,
               float* before) {
  const float* square = post + n;
  for (int c = 0, left = width; left > 0; c += kLanes, left -= kLanes) {
    for (int i = 0; i < n; ++i)
      store(before + i * kLanes, load_up_to(streams + i * width + c, left));
    const Floats change = load_up_to(update + c, left);
    for (int j = 0; j < n; ++j) {
      Floats sum = post[j] * change;
      for (int i = 0; i < n; ++i) {
        sum = mul_add(splat(square[i * n + j]), load(before + i * kLanes), sum);
      }
      store_up_to(streams + j * width + c, sum, left);
    }
  }
}

}  // namespace

void VectorBackend::route(const ExpertChoice& choice, Indices chosen, Matrix weights) {
  const Matrix& logits = choice.logits;
  const Routing& routing = choice.routing;
  for_each(logits.rows, 32 * logits.cols, [&](int r, Workspace& workspace) {
    auto* shares = workspace.scores.reserve<float>(logits.cols);
    (routing.sigmoid ? sigmoids : softmax)(logits.row(r), logits.cols, shares);
    workspace.shortlist.reset(choice.count);
    for (int e = 0; e < logits.cols; ++e) {
      const float biased = routing.bias != nullptr ? shares[e] + routing.bias[e] : shares[e];
      workspace.shortlist.offer(e, std::max(kLowest, biased));  // even NaN yields real experts
    }
    const std::span<const Scored> best = workspace.shortlist.by_index();
    float total = 0;
    for (const Scored& expert : best) total += shares[expert.index];
    const float divisor = routing.normalize ? total + 1e-20F : 1;
    for (int k = 0; k < choice.count; ++k) {
      chosen.row(r)[k] = best[k].index;
      weights.row(r)[k] = shares[best[k].index] / divisor * routing.scale;
    }
    if (!choice.shared) return;
    chosen.row(r)[choice.count] = logits.cols;
    float* const weight = weights.row(r) + choice.count;
    *weight = 1;
    if (choice.shared_logits.data != nullptr) sigmoids(choice.shared_logits.row(r), 1, weight);
  });
}

void VectorBackend::weigh_streams(const StreamMixing& mixing, Matrix weights) {
  for_each(weights.rows, 16 * mixing.iterations * weights.cols,
           [&](int r, Workspace&) { weigh_row(mixing, weights.row(r)); });
}

void VectorBackend::read_streams(Matrix streams, Matrix weights, Matrix out) {
  for_each(out.rows, streams.cols, [&](int r, Workspace&) {
    read_row(streams.row(r), weights.row(r), streams.cols / out.cols, out.cols, out.row(r));
  });
}

void VectorBackend::write_streams(Matrix streams, Matrix weights, Matrix update) {
  for_each(streams.rows, 2 * streams.cols, [&](int r, Workspace& workspace) {
    const int n = streams.cols / update.cols;
    write_row(streams.row(r), weights.row(r) + n, update.row(r), n, update.cols,
              workspace.inputs.reserve<float>(n * kLanes));
  });
}

OUTRIDER_SET_END
