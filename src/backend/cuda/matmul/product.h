#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/device.h"
#include "backend/cuda/matmul/packed_weight.h"
#include "ops/arguments.h"
#include "ops/matrix.h"

// What the matmul kernel is asked to do. Linear layers and experts both come down to this.
namespace outrider::cuda {

// A block computes a tile: this many outputs of 16, 64, 128 or 256 rows.
constexpr int kTileOutputs = 128;
enum class TileSize : std::uint8_t { kSmall, kMedium, kLarge, kHuge };

constexpr int tile_rows(TileSize size) {
  constexpr int kRows[] = {16, 64, 128, 256};
  return kRows[static_cast<int>(size)];
}

constexpr int output_tiles(int outputs) { return (outputs + kTileOutputs - 1) / kTileOutputs; }

// Widening takes the registers that a large tile would need. Narrow codes also reuse each byte
// that a medium tile loads as often as BF16 does in a large one.
constexpr TileSize largest_tile(Encoding encoding) {
  return encoding == Encoding::kBF16 ? TileSize::kHuge : TileSize::kMedium;
}

// Whether a matrix can be accessed four floats at a time. Only small tiles can write any other.
inline bool has_aligned_rows(const Matrix& matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0 && matrix.stride % 4 == 0 &&
         matrix.cols % 4 == 0;
}

// Rows of BF16 values, padded with zeros to whole units. A row that must not be rounded is the sum
// of three such terms, which lie one after the other, the smallest first.
struct Input {
  std::byte* data = nullptr;
  std::uint32_t row_bytes = 0;
  std::uint32_t term_bytes = 0;
};

// With p the product over one slice of K, each output is built up in this order, whichever blocks
// do the work: y = bias (+ out, to accumulate); then y = fma(p, outer_scale, y), slice by slice.
struct Product {
  PackedView weight;
  const PackedView* experts = nullptr;  // if set, each tile names its weight among these
  Input in;
  Matrix out;
  const float* bias = nullptr;
  // If set, each slice has a block of its own, which leaves its p here.
  float* partials = nullptr;
  int slice_cols = 0;
  std::int16_t first_counter = 0;  // with partials: of the batch's counters, one for each tile
  std::int8_t slices = 1;
  bool accumulate = false;

  constexpr int blocks_per_tile() const { return partials != nullptr ? slices : 1; }
};

// Some adjacent rows of `out` that belong to one expert.
struct ExpertTile {
  int expert;
  int first_row;
  int rows;  // 0: not in use
};

// Two products with the same tiles, whose activation is the input of a third. They need not share
// a launch.
struct Gating {
  int* arrivals = nullptr;  // a counter for each tile, which is zero before and after
  Matrix gate;
  Matrix up;
  Input hidden;  // if it has no data, the activation replaces the gate
  Activation activation;
  int blocks = 2;  // that work on a tile, of both products
};

// What the block of a launch that finishes last does with the rows. Only small tiles can.
struct Norming {
  int* arrivals = nullptr;  // one counter, which is zero before and after
  Normalization job{};      // of whole rows
};

// The products of one launch. They have the same number of rows.
struct ProductBatch {
  static constexpr int kCapacity = 32;
  static constexpr int kShareUnit = 512;  // bytes

  const ExpertTile* expert_tiles = nullptr;  // [row_tiles]
  const int* input_rows = nullptr;           // if set, where each row of `out` has its input
  int row_tiles = 0;
  std::int16_t terms = 1;
  std::int16_t count = 0;
  // While the small kernels that follow run, memory would be idle. So each block ends by asking the
  // cache for its share, if any, of a weight that will be needed next.
  const std::byte* upcoming = nullptr;
  int upcoming_share = 0;
  int skipped_tiles = 0;  // of the first product's output tiles, which another launch takes
  int blocks = 0;
  int* counters = nullptr;
  Gating gating;    // if it has counters, every product is its gate or its up
  Norming norming;  // if it has a counter
  int first_blocks[kCapacity] = {};
  Product products[kCapacity];

  void add(const Product& product) { add(product, output_tiles(product.out.cols)); }

  // Only so many of its output tiles.
  void add(const Product& product, int tiles) {
    first_blocks[count] = blocks;
    products[count++] = product;
    blocks += row_tiles * tiles * product.blocks_per_tile();
  }
};

struct ProductKernel {
  Encoding encoding;  // tiles of other experts are left out
  TileSize size;
  // The input is float32, which the kernel rounds itself. For small BF16 tiles only.
  bool float_input = false;

  bool operator==(const ProductKernel&) const = default;
};

void launch_products(Device& device, const ProductKernel& kernel, const ProductBatch& batch);

}  // namespace outrider::cuda
