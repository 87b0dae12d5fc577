#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/read_weight.h"

// From the rows of a checkpoint to strips. Scales are packed first: rounding needs them.
namespace outrider::cuda {

// Some rows of a stored matrix, on the device and without gaps. Every row has its own scales.
struct StoredRows {
  const std::byte* codes;
  const std::byte* scales;  // or null
  std::size_t row_bytes;
  std::size_t row_scale_bytes;
  int block_cols;
  float outer_scale;
  Encoding encoding;
  DType scale_type;

  OUTRIDER_DEVICE std::uint32_t code(int row, int col) const {
    return load_bits(codes + row * row_bytes, col, code_bits(encoding));
  }
  OUTRIDER_DEVICE std::uint32_t scale_bits(int row, int col) const {
    return load_bits(scales + row * row_scale_bytes, col / block_cols, 8 * float_bytes(scale_type));
  }
  OUTRIDER_DEVICE float scale(int row, int col) const {
    return scales != nullptr ? widen(scale_bits(row, col), scale_type) : 1;
  }
  OUTRIDER_DEVICE float at(int row, int col) const {
    return widen_code(code(row, col), encoding) * scale(row, col) * outer_scale;
  }
};

enum class Packing : std::uint8_t {
  kCopy,   // codes and scales as stored
  kWiden,  // their products, as float32
  kRound,  // to INT8 or INT4, with a BF16 scale for each step of each row
};

struct PackingJob {
  StoredRows stored;
  PackedView packed;  // of the same rows
  Packing packing;
  int* found_nan;  // set by an E4M3 NaN, which the matmul would take for a number
};

// The code nearest to a value, given the inverse of its scale.
OUTRIDER_DEVICE float nearest_code(float value, float inverse, Encoding encoding) {
  const float highest = encoding == Encoding::kInt8 ? 127 : 7;
  return rintf(fminf(fmaxf(value * inverse, -highest - 1), highest));
}

// Zero where the quotient would be too large to use.
OUTRIDER_DEVICE float inverse_of(float scale) { return fabsf(scale) > 1e-30F ? 1 / scale : 0; }

// A thread writes one scale. The rest of their memory is zero already.
struct PackScales {
  static constexpr const char* kName = "pack_scales";
  static constexpr int kThreads = 128;
  PackingJob job;
  int covered_cols;

  // At four bits, tries several codes for the value of largest magnitude, fits a scale to each by
  // least squares and keeps the one that leaves the least error.
  OUTRIDER_DEVICE float fit_scale(int row, int first) const {
    float values[kStepCols];
    float extreme = 0;
#pragma unroll
    for (int i = 0; i < kStepCols; ++i) {
      values[i] = first + i < job.packed.cols ? job.stored.at(row, first + i) : 0;
      if (fabsf(values[i]) > fabsf(extreme) || std::isnan(values[i])) extreme = values[i];
    }
    if (job.packed.encoding == Encoding::kInt8 || extreme != extreme) return extreme / 127;
    float best_scale = 0;
    float best_fit = 0;
#pragma unroll 1
    for (int trial = 0; trial < 5; ++trial) {
      const float inverse = inverse_of(extreme) * (-7 - 0.5F * static_cast<float>(trial));
      float cross = 0;
      float squares = 0;
#pragma unroll
      for (const float value : values) {
        const float code = nearest_code(value, inverse, Encoding::kInt4);
        cross = fmaf(code, value, cross);
        squares = fmaf(code, code, squares);
      }
      const float scale = cross / fmaxf(squares, 1);
      if (scale * cross <= best_fit) continue;
      best_scale = scale;
      best_fit = scale * cross;
    }
    return best_scale;
  }

  OUTRIDER_DEVICE std::uint32_t scale_bits(int row, int col) const {
    if (job.packing == Packing::kRound) return to_bf16(fit_scale(row, col));
    if (job.packed.scale_type == DType::kBF16) return to_bf16(job.stored.scale(row, col));
    return job.stored.scale_bits(row, col);
  }

  OUTRIDER_DEVICE void run() const {
    const PackedView& packed = job.packed;
    const int per_row = divide_up(packed.cols, covered_cols);
    const int index = block_x() * kThreads + thread_index();
    const int row = index / per_row;
    const int col = index % per_row * covered_cols;
    const bool shares = packed.scale_layout.pair_stride == 0 && lane_of(row, 0) != 0;
    if (row >= packed.rows || shares) return;
    const std::uint32_t bits = scale_bits(row, col);
    if (packed.scale_type == DType::kF8E4M3 && is_e4m3_nan(bits)) atomic_or(job.found_nan, 1);
    std::byte* const to = scale_address(packed, row, col);
    for (int i = 0; i < float_bytes(packed.scale_type); ++i) {
      to[i] = static_cast<std::byte>(bits >> 8 * i);
    }
  }
};

// A warp writes one step of one strip.
struct PackCodes {
  static constexpr const char* kName = "pack_codes";
  static constexpr int kThreads = 128;
  static constexpr int kWarps = kThreads / kWarpSize;
  PackingJob job;

  OUTRIDER_DEVICE std::uint32_t code(int row, int col) const {
    const Encoding encoding = job.packed.encoding;
    const int zero = encoding == Encoding::kInt4 ? 8 : 0;
    if (row >= job.packed.rows || col >= job.packed.cols) return zero;
    if (job.packing == Packing::kCopy) {
      const std::uint32_t bits = job.stored.code(row, col);
      if (encoding == Encoding::kFp8 && is_e4m3_nan(bits)) atomic_or(job.found_nan, 1);
      return bits;
    }
    const float value = job.stored.at(row, col);
    if (job.packing == Packing::kWiden) return bits_of_float(value);
    const float inverse = inverse_of(scale_at(job.packed, row, col));
    return (static_cast<int>(nearest_code(value, inverse, encoding)) + zero) & 255;
  }

  OUTRIDER_DEVICE void run() const {
    const PackedView& packed = job.packed;
    const int index = block_x() * kWarps + warp_index();
    const int strip = index / packed.steps();
    const int step = index % packed.steps();
    if (strip >= packed.strips()) return;
    const int lane = lane_index();
    const int bits = code_bits(packed.encoding);
    std::uint32_t word = 0;
#pragma unroll 1
    for (int i = 0; i < kLaneValues; ++i) {  // in the order of their places
      const int row = first_row_of_lane(strip, lane) + i / 2 % 2;
      const int col = step * kStepCols + lane % 4 * kLaneCols + i / 4 * 2 + i % 2;
      const CodePlace place = place_in_lane(row, col, bits);
      word |= code(row, col) << place.shift;
      if (place.shift + bits < 32) continue;
      std::byte* const to =
          step_codes(packed, strip, step) + lane_word_offset(lane, place.word, bits);
      *reinterpret_cast<std::uint32_t*>(to) = word;
      word = 0;
    }
  }
};

}  // namespace outrider::cuda
