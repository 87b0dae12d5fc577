#include "backend/cuda/matmul/product.h"

#include "backend/cuda/matmul/product_kernel.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

template <class T>
void launch_tiles(Device& device, const ProductBatch& batch) {
  launch(device, Matmul<T>{batch}, {batch.blocks}, T::kSharedBytes);
}

template <Encoding kEncoding>
void launch_encoding(Device& device, TileSize size, const ProductBatch& batch) {
  OUTRIDER_ASSERT(size <= largest_tile(kEncoding));
  if (size == TileSize::kSmall)
    return launch_tiles<Tile<kEncoding, TileSize::kSmall>>(device, batch);
  if (size == TileSize::kMedium) {
    return launch_tiles<Tile<kEncoding, TileSize::kMedium>>(device, batch);
  }
  if constexpr (largest_tile(kEncoding) == TileSize::kHuge) {
    if (size == TileSize::kLarge) {
      return launch_tiles<Tile<kEncoding, TileSize::kLarge>>(device, batch);
    }
    launch_tiles<Tile<kEncoding, TileSize::kHuge>>(device, batch);
  }
}

}  // namespace

void launch_products(Device& device, const ProductKernel& kernel, const ProductBatch& batch) {
  if (kernel.float_input) {
    OUTRIDER_ASSERT(kernel.encoding == Encoding::kBF16 && kernel.size == TileSize::kSmall);
    return launch_tiles<Tile<Encoding::kBF16, TileSize::kSmall, true>>(device, batch);
  }
  constexpr decltype(&launch_encoding<Encoding::kF32>) kInOrder[kEncodings] = {
      launch_encoding<Encoding::kF32>,  launch_encoding<Encoding::kF16>,
      launch_encoding<Encoding::kBF16>, launch_encoding<Encoding::kFp8>,
      launch_encoding<Encoding::kInt8>, launch_encoding<Encoding::kNvfp4>,
      launch_encoding<Encoding::kInt4>};
  kInOrder[static_cast<int>(kernel.encoding)](device, kernel.size, batch);
}

}  // namespace outrider::cuda
