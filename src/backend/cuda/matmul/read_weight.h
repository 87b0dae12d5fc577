#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/numbers.h"
#include "backend/cuda/matmul/packed_weight.h"

// Single values of a packed weight, and where they lie.
//
// An mma does not care which row or column has which index, as long as its operands agree. So lane
// 4g + t holds rows 4g and 4g + 1 of a band in its first strip, rows 4g + 2 and 4g + 3 in its
// second, and columns 8t to 8t + 7 of each step. Its inputs and its outputs are then adjacent.
namespace outrider::cuda {

constexpr int kLaneCols = 8;
constexpr int kLaneValues = 2 * kLaneCols;
constexpr int kNvfp4BlockCols = 16;

constexpr int strip_of_row(int row) { return row / kBandRows * 2 + row / 2 % 2; }
constexpr int first_row_of_lane(int strip, int lane) {
  return strip / 2 * kBandRows + lane / 4 * 4 + strip % 2 * 2;
}

struct CodePlace {
  int word;  // among the lane's words of the step
  int shift;
};

// A lane's codes form eight pairs, in the order of the mma's registers. The two of a pair lie 16
// bits apart, so that they are widened together.
constexpr CodePlace place_in_lane(int row, int col, int bits) {
  const int pair = col % kLaneCols / 2 * 2 + row % 2;
  if (bits == 32) return {2 * pair + col % 2, 0};
  return {pair * bits / 16, pair * bits % 16 + col % 2 * 16};
}

// Within a step. Lanes alternate every 16 bytes, or 8 if that is all they have.
constexpr int lane_word_offset(int lane, int word, int bits) {
  return word / 4 * 16 * kWarpSize + lane * (bits == 4 ? 8 : 16) + word % 4 * 4;
}

OUTRIDER_DEVICE std::byte* step_codes(const PackedView& weight, int strip, int step) {
  return weight.codes + strip * weight.strip_code_bytes() + step * step_bytes(weight.encoding);
}

// Within a unit, of the lane's first row in one of its steps.
constexpr int lane_scale_offset(const ScaleLayout& layout, Encoding encoding, int step, int lane) {
  const int block = encoding == Encoding::kNvfp4 ? lane % 4 * kLaneCols / kNvfp4BlockCols : 0;
  return step * layout.step_stride + lane / 4 * layout.pair_stride + 2 * block;
}

constexpr int lane_of(int row, int col) {
  return row % kBandRows / 4 * 4 + col % kStepCols / kLaneCols;
}

OUTRIDER_DEVICE std::byte* scale_address(const PackedView& weight, int row, int col) {
  const ScaleLayout& layout = weight.scale_layout;
  return weight.scales + strip_of_row(row) * weight.strip_scale_bytes() +
         col / kUnitCols * layout.unit_bytes +
         lane_scale_offset(layout, weight.encoding, col % kUnitCols / kStepCols,
                           lane_of(row, col)) +
         row % 2 * float_bytes(weight.scale_type);
}

OUTRIDER_DEVICE float scale_at(const PackedView& weight, int row, int col) {
  if (weight.scale_layout.unit_bytes == 0) return 1;
  const int bits = 8 * float_bytes(weight.scale_type);
  return widen(load_bits(scale_address(weight, row, col), 0, bits), weight.scale_type);
}

// Higher bits than the code's own are ignored.
OUTRIDER_DEVICE float widen_code(std::uint32_t code, Encoding encoding) {
  if (encoding == Encoding::kBF16) return low_bf16(code);
  if (encoding == Encoding::kF32) return float_of_bits(code);
  if (encoding == Encoding::kF16) return widen_f16(code);
  if (encoding == Encoding::kFp8) return widen_e4m3(code);
  if (encoding == Encoding::kNvfp4) return widen_e2m1(code);
  if (encoding == Encoding::kInt8) return static_cast<std::int8_t>(code);
  return static_cast<float>(static_cast<int>(code & 15) - 8);
}

// W[row, col], with the bits that StoredMatrix::at gives. The host gets the view from view_of().
OUTRIDER_DEVICE float weight_at(const PackedView& weight, int row, int col) {
  const int bits = code_bits(weight.encoding);
  const CodePlace place = place_in_lane(row, col, bits);
  const std::byte* word = step_codes(weight, strip_of_row(row), col / kStepCols) +
                          lane_word_offset(lane_of(row, col), place.word, bits);
  const float code = widen_code(load_bits(word, 0, 32) >> place.shift, weight.encoding);
  return code * scale_at(weight, row, col) * weight.outer_scale;
}

}  // namespace outrider::cuda
