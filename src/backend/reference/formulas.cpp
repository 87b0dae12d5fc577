#include "backend/reference/formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace outrider::reference {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double silu(double x) { return x * sigmoid(x); }

double dot(const float* a, const float* b, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

std::vector<double> softmax(std::vector<double> scores) {
  double largest = kMinusInfinity;
  for (const double score : scores) largest = std::max(largest, score);
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
  return scores;
}

std::vector<int> indices_of_best(std::vector<float> scores, int count) {
  for (float& score : scores) {
    if (std::isnan(score)) score = kMinusInfinity;
  }
  std::vector<int> indices(scores.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::sort(indices.begin(), indices.end(),
            [&](int a, int b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  indices.resize(std::min<std::size_t>(indices.size(), count));
  std::sort(indices.begin(), indices.end());
  return indices;
}

}  // namespace outrider::reference
