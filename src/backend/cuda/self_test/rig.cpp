#include "backend/cuda/self_test/rig.h"

#include <cstring>

#include "ops/noise.h"

namespace outrider::cuda {
namespace {

constexpr std::size_t kRecurrentBytes = 256 << 10;

}  // namespace

std::uint64_t Rig::random() { return scramble(++draws_ * 0x9e3779b97f4a7c15); }

std::byte* Rig::zeros(std::size_t bytes) {
  std::byte* memory = buffers_.emplace_back(backend_.allocate(bytes)).get();
  backend_.zero(memory, bytes);
  return memory;
}

Indices Rig::indices(int rows, int cols) {
  return {reinterpret_cast<std::int32_t*>(zeros(sizeof(std::int32_t) * rows * cols)), rows, cols,
          cols};
}

std::vector<float> Rig::draw(int count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 511) / 256 - 255.0F / 256;
  return values;
}

const Weight* Rig::weight(WeightFormat format, int rows, int cols, Quantization quantization) {
  std::vector<std::byte> codes;
  const auto append = [&](auto code) {
    codes.resize(codes.size() + sizeof code);
    std::memcpy(&codes[codes.size() - sizeof code], &code, sizeof code);
  };
  while (codes.size() * 8 < std::size_t{1} * rows * cols * bits_of(format)) {
    const std::uint64_t bits = random();
    const float value = static_cast<float>(static_cast<std::int32_t>(bits)) * 0x1p-31F;
    if (quantization != Quantization::kNone) {
      append(float_to_bf16(bits % 2 == 0 ? 0.0F : -0.5F));
    } else if (format == WeightFormat::kF32) {
      append(value);
    } else if (format == WeightFormat::kBF16) {
      append(float_to_bf16(value));
    } else if (format == WeightFormat::kF16) {
      append(static_cast<std::uint16_t>(bits & 0xbbff));  // below 1
    } else {
      append(static_cast<std::uint8_t>(format == WeightFormat::kFp8 ? bits & 0xb7 : bits));
    }
  }
  StoredMatrix stored{format, rows, cols, codes.data()};
  std::vector<std::byte> scales;
  if (bits_of(format) <= 8) {
    stored.scale_type = DType::kF8E4M3;
    stored.block_cols = format == WeightFormat::kNvfp4 ? 16 : 32;
    stored.scale_stride = cols / stored.block_cols;
    scales.resize(rows * stored.scale_stride);
    for (std::byte& scale : scales) scale = static_cast<std::byte>(0x20 + random() % 8);
    stored.scales = scales.data();
  }
  return weights_.emplace_back(backend_.pack(stored, quantization)).get();
}

StepView Rig::step(int certain_rows, bool branches) {
  const int n = certain_rows;
  std::vector<StepRow> rows;
  for (int r = 0; r < n; ++r) rows.push_back({0, r, r, r - 1, r + 1, 0});
  if (branches) {
    rows.push_back({0, n, n, n - 1, n + 1, 0});
    rows.push_back({0, n, n + 1, n - 1, n, 0});
    rows.push_back({0, n + 1, n + 2, n + 1, n, 0});
  }
  const StepSequence sequence{0, static_cast<int>(rows.size()), n, 0, zeros(kRecurrentBytes)};
  return {put(rows), put(std::vector{sequence}), put(std::vector{n + 1, n + 2})};
}

CacheView Rig::cache(const CacheShape& shape, int slots) {
  std::vector<std::byte*> pages((slots + kPageTokens - 1) / kPageTokens);
  for (std::byte*& page : pages) page = zeros(shape.page_bytes());
  return {shape, put(pages).data(), 0};
}

void Rig::keep(Matrix matrix) {
  Result& result = results_.emplace_back(matrix.rows * matrix.cols);
  backend_.download(result.data(), matrix.data, result.size() * sizeof(float));
}

void Rig::keep(Indices indices) {
  std::vector<std::int32_t> values(indices.rows * indices.cols);
  backend_.download(values.data(), indices.data, values.size() * sizeof(std::int32_t));
  results_.emplace_back(values.begin(), values.end());
}

}  // namespace outrider::cuda
