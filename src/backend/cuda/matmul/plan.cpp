#include "backend/cuda/matmul/plan.h"

#include <cstdint>
#include <limits>

#include "backend/cuda/matmul/state.h"

namespace outrider::cuda {
namespace {

constexpr std::size_t kMaxPartialBytes = Scratch::kWorkspaceBytes / 8;

int parts_of(int count, int unit) { return (count + unit - 1) / unit; }

// A block's time is taken to be its rows times its columns, each with an allowance. These two are
// estimates, which no GPU has confirmed.
std::int64_t block_cost(TileSize size, int cols) {
  constexpr int kRowsForWeights = 32;  // loading a weight, which taller tiles use more often
  constexpr int kColsForEnds = 256;    // filling the pipeline, and writing the sums
  return static_cast<std::int64_t>(tile_rows(size) + kRowsForWeights) * (cols + kColsForEnds);
}

class Planner {
 public:
  Planner(std::span<const Product> products, TileSize largest, int multiprocessors)
      : products_(products), largest_(largest), multiprocessors_(multiprocessors) {
    for (const Product& product : products) tiles_ += output_tiles(product.out.cols);
  }

  // Memory sets the pace, so all that matters is that enough blocks read. Narrow codes take long
  // to widen, so their blocks must spread more evenly.
  std::vector<ProductLaunch> for_few_rows() const {
    const bool widens = code_bits(products_.front().weight.encoding) < 16;
    const int enough = std::min(multiprocessors_ * (widens ? 2 : 1), +MatmulState::kCounters);
    return {{largest_, 0, tiles_, tiles_ * row_tiles(largest_) < enough}};
  }

  std::vector<ProductLaunch> for_many_rows() const {
    const Costed single = cheapest_from(0);
    std::vector<ProductLaunch> best{single.launch};
    std::int64_t least = single.cost;
    for (const TileSize size : kSizes) {
      const int waves = tiles_ * row_tiles(size) / multiprocessors_;
      const ProductLaunch body{size, 0, waves * multiprocessors_ / row_tiles(size), false};
      if (size > largest_ || body.end_tile == 0 || body.end_tile == tiles_) continue;
      const Costed tail = cheapest_from(body.end_tile);
      if (const std::int64_t both = cost(body) + tail.cost; both < least) {
        best = {body, tail.launch};
        least = both;
      }
    }
    return best;
  }

 private:
  static constexpr TileSize kSizes[] = {TileSize::kHuge, TileSize::kLarge, TileSize::kMedium};

  struct Costed {
    ProductLaunch launch;
    std::int64_t cost;
  };

  int row_tiles(TileSize size) const {
    return parts_of(products_.front().out.rows, tile_rows(size));
  }

  // Of the launches that take every tile from this one on.
  Costed cheapest_from(int first_tile) const {
    Costed best{{}, std::numeric_limits<std::int64_t>::max()};
    for (const TileSize size : kSizes) {
      for (const bool spreads_slices : {false, true}) {
        const ProductLaunch launch{size, first_tile, tiles_, spreads_slices};
        if (size > largest_ || !has_room(launch)) continue;
        if (const std::int64_t own = cost(launch); own < best.cost) best = {launch, own};
      }
    }
    return best;
  }

  bool has_room(const ProductLaunch& launch) const {
    std::size_t counters = 0;
    std::size_t values = 0;
    for_each_part(launch, products_, [&](const Product& product, int, int output_tiles) {
      const std::size_t tiles = launch.splits(product) ? output_tiles * row_tiles(launch.size) : 0;
      counters += tiles;
      values += tiles * partial_values(product, launch.size);
    });
    return counters <= MatmulState::kCounters && values * sizeof(float) <= kMaxPartialBytes;
  }

  // Each wave lasts as long as its longest block.
  std::int64_t cost(const ProductLaunch& launch) const {
    std::int64_t total = 0;
    std::int64_t last_wave = 0;
    int free_places = 0;  // in that wave
    for_each_part(launch, products_, [&](const Product& product, int, int output_tiles) {
      const bool splits = launch.splits(product);
      const int blocks = output_tiles * row_tiles(launch.size) * (splits ? product.slices : 1);
      const std::int64_t each =
          block_cost(launch.size, splits ? product.slice_cols : product.weight.cols);
      if (free_places > 0 && each > last_wave) {
        total += each - last_wave;
        last_wave = each;
      }
      const int new_waves = parts_of(std::max(blocks - free_places, 0), multiprocessors_);
      if (new_waves > 0) last_wave = each;
      total += new_waves * each;
      free_places += new_waves * multiprocessors_ - blocks;
    });
    return total;
  }

  std::span<const Product> products_;
  TileSize largest_;
  int multiprocessors_;
  int tiles_ = 0;  // of outputs
};

}  // namespace

std::vector<ProductLaunch> plan_products(std::span<const Product> products, TileSize largest,
                                         int multiprocessors) {
  const Planner planner(products, largest, multiprocessors);
  const bool few =
      largest == TileSize::kSmall || products.front().out.rows <= tile_rows(TileSize::kMedium);
  return few ? planner.for_few_rows() : planner.for_many_rows();
}

int slice_cols(const PackedView& weight) {
  constexpr int kBlocks = 128;
  constexpr int kMaxSlices = 8;
  constexpr int kMinUnits = 4;
  const int tiles = output_tiles(weight.rows);
  const int slices = std::clamp((kBlocks + tiles / 2) / tiles, 1, kMaxSlices);
  return kUnitCols * std::max(kMinUnits, parts_of(parts_of(weight.cols, kUnitCols), slices));
}

}  // namespace outrider::cuda
