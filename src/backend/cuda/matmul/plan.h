#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "backend/cuda/matmul/product.h"

// How dense products are spread over a GPU. No plan changes the order of a sum.
//
// Blocks run in waves of one for each multiprocessor, and a wave that is nearly empty takes as long
// as a full one. So one launch may take the outputs that fill whole waves with large tiles, and
// leave the rest to a second, whose blocks are smaller.
namespace outrider::cuda {

// All rows of some output tiles, which are numbered through the products in order.
struct ProductLaunch {
  TileSize size;
  int first_tile;
  int end_tile;
  bool spreads_slices;  // each slice of K has a block of its own

  bool splits(const Product& product) const { return spreads_slices && product.slices > 1; }
};

// One launch or two, for products with the same rows and encoding.
std::vector<ProductLaunch> plan_products(std::span<const Product> products, TileSize largest,
                                         int multiprocessors);

// Calls visit(product, skipped_tiles, output_tiles) for each product that the launch has a part of.
template <class Visit>
void for_each_part(const ProductLaunch& launch, std::span<const Product> products, Visit visit) {
  int start = 0;
  for (const Product& product : products) {
    const int end = start + output_tiles(product.out.cols);
    const int first = std::max(start, launch.first_tile);
    const int tiles = std::min(end, launch.end_tile) - first;
    if (tiles > 0) visit(product, first - start, tiles);
    start = end;
  }
}

// What the blocks of one split tile leave in the workspace.
constexpr std::size_t partial_values(const Product& product, TileSize size) {
  return static_cast<std::size_t>(product.slices) * kTileOutputs * tile_rows(size);
}

// K is cut so that a single row gives about 128 blocks. This fixes the order of every sum, so it
// may depend on nothing but the weight's shape: not on the rows, and not on the GPU.
int slice_cols(const PackedView& weight);

}  // namespace outrider::cuda
