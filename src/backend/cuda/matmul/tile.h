#pragma once

#include <algorithm>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/product.h"

namespace outrider::cuda {

constexpr int kTileStrips = kTileOutputs / kStripRows;
constexpr int kGroupRows = 8;  // the right operand of an mma
constexpr int kCopyBytes = 16;
constexpr int kDestinationBytes = 128;

// How a block shares a tile among its warps, and lays it out in shared memory. None of this has
// any bearing on the order of a sum.
template <Encoding kWeightEncoding, TileSize kTileSize, bool kIsFloatInput = false>
struct Tile {
  static constexpr Encoding kEncoding = kWeightEncoding;
  static constexpr TileSize kSize = kTileSize;
  static constexpr bool kFloatInput = kIsFloatInput;
  static constexpr int kRows = tile_rows(kSize);

  // Few rows want many warps, to widen codes. Many rows want much reuse of what a warp has loaded.
  static constexpr int kWarpStrips = kSize == TileSize::kSmall ? 1 : std::min(kRows / 32, 4);
  static constexpr int kWarpRows = std::min(kRows, 64);
  static constexpr int kWarpGroups = kWarpRows / kGroupRows;
  static constexpr int kWarpsAcross = kTileStrips / kWarpStrips;
  static constexpr int kWarps = kWarpsAcross * (kRows / kWarpRows);
  static constexpr int kThreads = kWarps * kWarpSize;

  // A stage of the pipeline holds some steps of each strip, the same columns of each row of the
  // input, and the strips' scales for the unit that these lie in.
  static constexpr bool kHasScales = code_bits(kEncoding) <= 8;
  static constexpr int kSteps = kHasScales && kSize == TileSize::kSmall ? 4 : 2;
  static constexpr int kCols = kSteps * kStepCols;
  static constexpr int kStripBytes = kSteps * step_bytes(kEncoding);
  static constexpr int kInputBytes = kFloatInput ? 4 : 2;
  static constexpr int kRowBytes = kCols * kInputBytes;
  static constexpr int kInputOffset = kTileStrips * kStripBytes;
  static constexpr int kScaleOffset = kInputOffset + kRows * kRowBytes;
  static constexpr int kStageBytes =
      kScaleOffset + (kHasScales ? kTileStrips * ScaleLayout::kMaxUnitBytes : 0);
  static constexpr int kStages =
      std::min<int>(8, (kMaxSharedBytes - kDestinationBytes) / kStageBytes);
  static constexpr int kSharedBytes = kStages * kStageBytes + kDestinationBytes;
  static_assert(kStages >= 2);

  // Within a stage, of 16 bytes of the input. Odd rows are shuffled, so that the eight lanes that
  // read two rows together use every bank once.
  static constexpr int input_offset(int row, int piece) {
    return kInputOffset + row * kRowBytes + (piece ^ row % 2 * (kFloatInput ? 1 : 4)) * kCopyBytes;
  }

  OUTRIDER_DEVICE static int warp_strip(int warp = warp_index()) {
    return warp % kWarpsAcross * kWarpStrips;
  }
  OUTRIDER_DEVICE static int warp_row(int warp = warp_index()) {
    return kWarps == kWarpsAcross ? 0 : warp / kWarpsAcross * kWarpRows;
  }
};

// One block's part of a product.
struct Assignment {
  PackedView weight;
  int tile;  // among those that the launch takes of the product
  int first_strip;
  int strips;
  int first_row;
  int rows;
  int slice;  // the first
  int first_col;
  int end_col;
};

// Columns come slice by slice and, within a slice, term by term. The smallest term comes first
// because the tensor cores truncate: added to a large sum, it would lose more.
class Cursor {
 public:
  OUTRIDER_DEVICE Cursor(const Assignment& work, int slice_cols, int terms)
      : col_(work.first_col),
        slice_start_(work.first_col),
        end_(work.end_col),
        slice_cols_(slice_cols),
        terms_(terms) {}

  OUTRIDER_DEVICE int col() const { return col_; }
  OUTRIDER_DEVICE int term() const { return term_; }
  OUTRIDER_DEVICE bool done() const { return col_ >= end_; }

  // Returns whether that ended a slice. Once done, it stays so.
  OUTRIDER_DEVICE bool advance(int cols) {
    col_ += cols;
    if (col_ < std::min(slice_start_ + slice_cols_, end_)) return false;
    const bool ended = ++term_ == terms_;
    if (ended) {
      term_ = 0;
      slice_start_ = col_;
    }
    col_ = slice_start_;
    return ended;
  }

 private:
  int col_;
  int term_ = 0;
  int slice_start_;
  int end_;
  int slice_cols_;
  int terms_;
};

}  // namespace outrider::cuda
