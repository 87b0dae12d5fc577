#pragma once

#include <limits>
#include <vector>

namespace outrider::reference {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

double sigmoid(double x);
double silu(double x);
double dot(const float* a, const float* b, int count);
std::vector<double> softmax(std::vector<double> scores);

// The indices of the `count` largest scores, ascending. Ties go to the lower index; NaN is least.
std::vector<int> indices_of_best(std::vector<float> scores, int count);

}  // namespace outrider::reference
