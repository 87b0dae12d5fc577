#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/matmul/tile.h"

// One thread's asynchronous copies into a stage. Whatever lies in the place of strips and rows
// past the end reaches only sums that are never stored.
namespace outrider::cuda {

template <class T>
class WeightCopies {
 public:
  OUTRIDER_DEVICE explicit WeightCopies(const Assignment& work)
      : strip_bytes_(work.weight.strip_code_bytes()),
        unit_bytes_(work.weight.scale_layout.unit_bytes),
        copies_codes_(warp_index() * kStrips < work.strips) {
    const PackedView& weight = work.weight;
    codes_ = weight.codes + (work.first_strip + warp_index() * kStrips) * strip_bytes_ +
             lane_index() * kCopyBytes;
    const int strip = thread_index() * kCopyBytes / ScaleLayout::kMaxUnitBytes;
    const int offset = thread_index() * kCopyBytes % ScaleLayout::kMaxUnitBytes;
    copies_scales_ = T::kHasScales && strip < work.strips && offset < unit_bytes_;
    scales_ = weight.scales + (work.first_strip + strip) * weight.strip_scale_bytes() + offset;
  }

  OUTRIDER_DEVICE void start(std::byte* stage, const Cursor& cursor) const {
    const unsigned col = cursor.col();
    const std::byte* const from = codes_ + col * (step_bytes(T::kEncoding) / kStepCols);
    std::byte* const to =
        stage + warp_index() * kStrips * T::kStripBytes + lane_index() * kCopyBytes;
    if (copies_codes_) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
        for (int offset = 0; offset < T::kStripBytes; offset += kWarpSize * kCopyBytes) {
          copy_async(to + strip * T::kStripBytes + offset, from + strip * strip_bytes_ + offset);
        }
      }
    }
    if (copies_scales_) {
      copy_async(stage + T::kScaleOffset + thread_index() * kCopyBytes,
                 scales_ + col / kUnitCols * unit_bytes_);
    }
  }

 private:
  static constexpr int kStrips = kTileStrips / T::kWarps;  // that each warp copies
  static_assert(kStrips <= 2, "a weight has all of a band or none");
  static_assert(T::kThreads * kCopyBytes >= kTileStrips * ScaleLayout::kMaxUnitBytes);

  const std::byte* codes_;
  const std::byte* scales_;
  std::size_t strip_bytes_;
  int unit_bytes_;
  bool copies_codes_;
  bool copies_scales_;
};

template <class T>
class InputCopies {
 public:
  OUTRIDER_DEVICE InputCopies(const Assignment& work, const Input& input, const int* input_rows)
      : data_(input.data + piece() * kCopyBytes),
        term_bytes_(input.term_bytes),
        rows_(work.rows - first_row()) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int row = work.first_row + std::min(first_row() + i * kRowsAtOnce, work.rows - 1);
      offsets_[i] = (input_rows != nullptr ? input_rows[row] : row) * input.row_bytes;
    }
  }

  OUTRIDER_DEVICE void start(std::byte* stage, const Cursor& cursor) const {
    const std::byte* const from =
        data_ + (cursor.term() * term_bytes_ + cursor.col() * T::kInputBytes);
    std::byte* const to = stage + T::input_offset(first_row(), piece());
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      // A large tile is mostly full, and copies its last row again rather than test each.
      if (T::kSize < TileSize::kLarge && i * kRowsAtOnce >= rows_) continue;
      copy_async(to + i * kRowsAtOnce * T::kRowBytes, from + offsets_[i]);
    }
  }

 private:
  static constexpr int kPieces = T::kRowBytes / kCopyBytes;
  static constexpr int kRowsAtOnce = T::kThreads / kPieces;
  static constexpr int kCopies = divide_up(T::kRows, kRowsAtOnce);

  OUTRIDER_DEVICE static int piece() { return thread_index() % kPieces; }
  OUTRIDER_DEVICE static int first_row() { return thread_index() / kPieces; }

  const std::byte* data_;
  std::uint32_t term_bytes_;
  int rows_;
  std::uint32_t offsets_[kCopies];
};

}  // namespace outrider::cuda
