#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/dtype.h"
#include "ops/backend.h"

// A weight lies in strips of 16 rows. A strip is a run of steps of 32 columns, and a step holds the
// left operands of two mma instructions, lane by lane. read_weight.h has the exact positions.
namespace outrider::cuda {

constexpr int kStripRows = 16;
constexpr int kBandRows = 2 * kStripRows;  // two strips take turns in a band; rows are padded to it
constexpr int kStepCols = 32;
constexpr int kUnitCols = 128;  // scales are kept, and K is split, in units
constexpr int kUnitSteps = kUnitCols / kStepCols;

enum class Encoding : std::uint8_t { kF32, kF16, kBF16, kFp8, kInt8, kNvfp4, kInt4 };
constexpr int kEncodings = 7;

constexpr int code_bits(Encoding encoding) {
  if (encoding == Encoding::kF32) return 32;
  if (encoding <= Encoding::kBF16) return 16;
  return encoding <= Encoding::kInt8 ? 8 : 4;
}

constexpr int step_bytes(Encoding encoding) {
  return kStripRows * kStepCols * code_bits(encoding) / 8;
}

// Where the scales of one unit of one strip lie. A lane's two rows have theirs side by side.
struct ScaleLayout {
  static constexpr int kMaxUnitBytes = kStripRows * kUnitSteps * sizeof(float);

  std::uint16_t unit_bytes = 0;   // a multiple of 16; 0 for the plain encodings
  std::uint16_t step_stride = 0;  // 0 if a unit's steps share their scales
  std::uint16_t pair_stride = 0;  // 0 if a strip's rows do
};

// What kernels know of a weight: W = code * scale * outer_scale. Padding is zero.
struct PackedView {
  std::byte* codes = nullptr;
  std::byte* scales = nullptr;
  int rows = 0;
  int cols = 0;
  int padded_cols = 0;
  float outer_scale = 1;
  ScaleLayout scale_layout;
  DType scale_type = DType::kF32;
  Encoding encoding = Encoding::kF32;

  constexpr int strips() const { return (rows + kBandRows - 1) / kBandRows * 2; }
  constexpr int steps() const { return padded_cols / kStepCols; }
  constexpr std::size_t strip_code_bytes() const {
    return static_cast<std::size_t>(steps()) * step_bytes(encoding);
  }
  constexpr std::size_t strip_scale_bytes() const {
    return static_cast<std::size_t>(padded_cols / kUnitCols) * scale_layout.unit_bytes;
  }
  constexpr std::size_t code_bytes() const { return strips() * strip_code_bytes(); }
  constexpr std::size_t scale_bytes() const { return strips() * strip_scale_bytes(); }
  constexpr std::size_t bytes() const { return code_bytes() + scale_bytes(); }
};

class PackedWeight final : public Weight {
 public:
  PackedWeight(const PackedView& view, Buffer memory)
      : Weight(view.rows, view.cols), view_(view), memory_(std::move(memory)) {}

  std::size_t bytes() const override { return view_.bytes(); }
  const PackedView& view() const { return view_; }
  const Buffer& memory() const { return memory_; }  // the codes, then the scales

 private:
  PackedView view_;
  Buffer memory_;
};

inline const PackedView& view_of(const Weight& weight) {
  return static_cast<const PackedWeight&>(weight).view();
}

}  // namespace outrider::cuda
