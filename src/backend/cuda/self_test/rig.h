#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ops/backend.h"

namespace outrider::cuda {

// Where a trial runs. Two rigs give it the same inputs, and keep what it makes of them.
class Rig {
 public:
  using Result = std::vector<float>;

  explicit Rig(Backend& backend) : backend_(backend) {}

  Backend* operator->() const { return &backend_; }

  template <class T>
  std::span<T> put(const std::vector<T>& values) {
    const std::size_t bytes = std::span(values).size_bytes();
    std::byte* memory = zeros(bytes);
    backend_.upload(memory, values.data(), bytes);
    return {reinterpret_cast<T*>(memory), values.size()};
  }
  std::byte* zeros(std::size_t bytes);
  Indices indices(int rows, int cols);

  // Values within ±1 that BF16 holds exactly.
  std::vector<float> draw(int count);
  Matrix matrix(int rows, int cols) { return {put(draw(rows * cols)).data(), rows, cols, cols}; }
  const float* vector(int size) { return matrix(1, size).data; }

  // One that is to be quantised is BF16, with values that survive it.
  const Weight* weight(WeightFormat format, int rows, int cols,
                       Quantization quantization = Quantization::kNone);

  // One sequence: a chain of certain rows and, if `branches`, three drafts that fork after it.
  StepView step(int certain_rows, bool branches);
  CacheView cache(const CacheShape& shape, int slots);

  void keep(Result result) { results_.push_back(std::move(result)); }
  void keep(Matrix matrix);    // with no gaps between its rows
  void keep(Indices indices);  // likewise
  const std::vector<Result>& results() const { return results_; }

 private:
  std::uint64_t random();

  Backend& backend_;
  std::uint64_t draws_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<std::unique_ptr<Weight>> weights_;
  std::vector<Result> results_;
};

}  // namespace outrider::cuda
