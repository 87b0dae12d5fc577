#include "checkpoint/dummy_weights.h"

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "ops/noise.h"

namespace outrider {
namespace {

constexpr int kDistinctRows = 509;
constexpr int kPoolRows = 2 * kDistinctRows;
constexpr std::byte kE4m3One{0x38};

// The size of a block that shares a scale, as in published checkpoints.
int block_cols(WeightFormat format, int cols) {
  return format == WeightFormat::kNvfp4 || cols % 128 != 0 ? 16 : 128;
}

}  // namespace

std::uint64_t DummyWeights::random() { return scramble(++draws_ * 0x9e3779b97f4a7c15); }

DummyWeights::Pool DummyWeights::make_pool(WeightFormat format, int cols) {
  Pool pool;
  const std::size_t count = static_cast<std::size_t>(kPoolRows) * cols;
  pool.codes.resize(count * bits_of(format) / 8);
  if (format == WeightFormat::kBF16) {
    const float step = 0x1p-31F * std::sqrt(3.0F / static_cast<float>(cols));
    for (std::size_t i = 0; i < count; ++i) {
      const auto bits =
          float_to_bf16(static_cast<float>(static_cast<std::int32_t>(random())) * step);
      std::memcpy(&pool.codes[2 * i], &bits, sizeof bits);
    }
    return pool;
  }
  OUTRIDER_ASSERT(bits_of(format) <= 8);
  for (std::byte& code : pool.codes) {
    code = static_cast<std::byte>(random());
    // Magnitudes from 2 to 7.5, which leaves out NaN.
    if (format == WeightFormat::kFp8) code = (code & std::byte{0x8f}) | std::byte{0x40};
  }
  pool.scales.assign(count / block_cols(format, cols), kE4m3One);
  return pool;
}

StoredMatrix DummyWeights::next(WeightFormat format, int rows, int cols) {
  Pool& pool = pools_[{format, cols}];
  if (pool.codes.empty()) pool = make_pool(format, cols);
  StoredMatrix matrix{format, rows, cols, pool.codes.data()};
  matrix.selection = {static_cast<int>(random() % kDistinctRows), kDistinctRows, 0};
  if (pool.scales.empty()) return matrix;
  matrix.scales = pool.scales.data();
  matrix.scale_type = DType::kF8E4M3;
  matrix.block_rows = format == WeightFormat::kFp8 ? 128 : 1;
  matrix.block_cols = block_cols(format, cols);
  matrix.scale_stride = cols / matrix.block_cols;
  matrix.outer_scale = 0.25F / std::sqrt(static_cast<float>(cols));
  return matrix;
}

}  // namespace outrider
