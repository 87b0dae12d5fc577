#include "ops/weight.h"

#include <array>

namespace outrider {
namespace {

struct Description {
  std::string_view name;
  int bits;
};

// In the order of WeightFormat.
constexpr std::array<Description, 6> kDescriptions{
    {{"f32", 32}, {"f16", 16}, {"bf16", 16}, {"fp8", 8}, {"nvfp4", 4}, {"int4", 4}}};

float code_at(WeightFormat format, const std::byte* row, int col) {
  const auto nibble = [&] { return (static_cast<int>(row[col / 2]) >> (col % 2 * 4)) & 15; };
  if (format == WeightFormat::kNvfp4) return e2m1_to_float(nibble());
  if (format == WeightFormat::kInt4) return static_cast<float>(nibble() - 8);
  constexpr std::array kElements{DType::kF32, DType::kF16, DType::kBF16, DType::kF8E4M3};
  return read_float(row, kElements[static_cast<std::size_t>(format)], col);
}

}  // namespace

std::string_view name_of(WeightFormat format) {
  return kDescriptions[static_cast<std::size_t>(format)].name;
}

int bits_of(WeightFormat format) { return kDescriptions[static_cast<std::size_t>(format)].bits; }

const std::byte* StoredMatrix::row_codes(int row) const {
  const std::size_t row_bytes = static_cast<std::size_t>(cols) * bits_of(format) / 8;
  return codes + selection.stored_row(row) * (code_stride > 0 ? code_stride : row_bytes);
}

float StoredMatrix::scale_at(int row, int col) const {
  if (scales == nullptr) return 1;
  const std::size_t scale_row = selection.stored_row(row) / block_rows;
  return read_float(scales, scale_type, scale_row * scale_stride + col / block_cols);
}

float StoredMatrix::at(int row, int col) const {
  return code_at(format, row_codes(row), col) * scale_at(row, col) * outer_scale;
}

}  // namespace outrider
