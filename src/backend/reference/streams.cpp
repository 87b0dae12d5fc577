#include <algorithm>
#include <vector>

#include "backend/reference/backend.h"
#include "backend/reference/formulas.h"

namespace outrider::reference {
namespace {

using Square = std::vector<std::vector<double>>;

void normalize_rows(Square& c, double epsilon) {
  for (auto& row : c) {
    double sum = epsilon;
    for (const double value : row) sum += value;
    for (double& value : row) value /= sum;
  }
}

void normalize_columns(Square& c, double epsilon) {
  for (std::size_t j = 0; j < c.size(); ++j) {
    double sum = epsilon;
    for (const auto& row : c) sum += row[j];
    for (auto& row : c) row[j] /= sum;
  }
}

}  // namespace

void ReferenceBackend::weigh_streams(const StreamMixing& mixing, Matrix weights) {
  const int n = mixing.streams;
  for (int r = 0; r < weights.rows; ++r) {
    float* m = weights.row(r);
    const auto logit = [&](int part, int i) {
      return double{mixing.scale[part]} * m[i] + mixing.base[i];
    };
    Square c(n);
    for (int i = 0; i < n; ++i) {
      m[i] = sigmoid(logit(0, i)) + mixing.epsilon;
      m[n + i] = 2 * sigmoid(logit(1, n + i));
      for (int j = 0; j < n; ++j) c[i].push_back(logit(2, (2 + i) * n + j));
      c[i] = softmax(c[i]);
      for (double& value : c[i]) value += mixing.epsilon;
    }
    normalize_columns(c, mixing.epsilon);
    for (int iteration = 1; iteration < mixing.iterations; ++iteration) {
      normalize_rows(c, mixing.epsilon);
      normalize_columns(c, mixing.epsilon);
    }
    for (int i = 0; i < n; ++i) std::copy(c[i].begin(), c[i].end(), m + (2 + i) * n);
  }
}

void ReferenceBackend::read_streams(Matrix streams, Matrix weights, Matrix out) {
  const int n = streams.cols / out.cols;
  for (int r = 0; r < out.rows; ++r) {
    for (int c = 0; c < out.cols; ++c) {
      double sum = 0;
      for (int i = 0; i < n; ++i)
        sum += double{weights.row(r)[i]} * streams.row(r)[i * out.cols + c];
      out.row(r)[c] = sum;
    }
  }
}

void ReferenceBackend::write_streams(Matrix streams, Matrix weights, Matrix update) {
  const int width = update.cols;
  const int n = streams.cols / width;
  for (int r = 0; r < streams.rows; ++r) {
    const std::vector<double> before(streams.row(r), streams.row(r) + streams.cols);
    const float* post = weights.row(r) + n;
    const float* mix = post + n;
    for (int j = 0; j < n; ++j) {
      for (int c = 0; c < width; ++c) {
        double sum = double{post[j]} * update.row(r)[c];
        for (int i = 0; i < n; ++i) sum += mix[i * n + j] * before[i * width + c];
        streams.row(r)[j * width + c] = sum;
      }
    }
  }
}

}  // namespace outrider::reference
