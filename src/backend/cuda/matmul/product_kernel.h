#pragma once

#include <algorithm>

#include "backend/cuda/matmul/gating.h"
#include "backend/cuda/matmul/norming.h"
#include "backend/cuda/matmul/tile_copies.h"
#include "backend/cuda/matmul/tile_output.h"

namespace outrider::cuda {

// Neighbouring blocks take different rows of the same strips, so that memory gives those once.
template <class T>
struct Matmul {
  static constexpr const char* kName = "matmul";
  static constexpr int kThreads = T::kThreads;
  static constexpr int kBlocksPerSm = T::kSize == TileSize::kHuge ? 1 : 2;
  static constexpr bool kStartsEarly = true;

  ProductBatch batch;

  OUTRIDER_DEVICE int product_of(int block) const {
    int index = 0;
    while (index + 1 < batch.count && block >= batch.first_blocks[index + 1]) ++index;
    return index;
  }

  OUTRIDER_DEVICE Assignment assignment(const Product& product, int block,
                                        int skipped_tiles) const {
    const int row_tile = block % batch.row_tiles;
    const int output_tile = block / batch.row_tiles / product.blocks_per_tile();
    Assignment work;
    if (batch.expert_tiles != nullptr) {
      const ExpertTile tile = batch.expert_tiles[row_tile];
      work.weight = product.experts[tile.expert];
      work.first_row = tile.first_row;
      work.rows = work.weight.encoding == T::kEncoding ? tile.rows : 0;
    } else {
      work.weight = product.weight;
      work.first_row = row_tile * T::kRows;
      work.rows = std::min(+T::kRows, product.out.rows - work.first_row);
    }
    work.tile = output_tile * batch.row_tiles + row_tile;
    work.first_strip = (skipped_tiles + output_tile) * kTileStrips;
    work.strips = std::min(+kTileStrips, work.weight.strips() - work.first_strip);
    work.slice = block / batch.row_tiles % product.blocks_per_tile();
    work.first_col = work.slice * product.slice_cols;
    work.end_col = work.weight.padded_cols;
    if (product.partials != nullptr) {
      work.end_col = std::min(work.end_col, work.first_col + product.slice_cols);
    }
    return work;
  }

  OUTRIDER_DEVICE static std::byte* stage(int index) {
    return shared_memory() + index * T::kStageBytes;
  }

  // A dense product asks for its weights while earlier kernels still run.
  OUTRIDER_DEVICE void run() const {
    const int index = product_of(block_x());
    const Product& product = batch.products[index];
    const bool waits_first = batch.expert_tiles != nullptr;
    if (waits_first) wait_for_earlier_kernels();
    const Assignment work = assignment(product, block_x() - batch.first_blocks[index],
                                       index == 0 ? batch.skipped_tiles : 0);
    if (work.rows == 0) return;  // only a tile of experts can be empty
    const Cursor start(work, product.slice_cols, batch.terms);
    const WeightCopies<T> weights(work);
    Cursor ahead = start;
#pragma unroll 1
    for (int i = 0; i < T::kStages - 1 && !ahead.done(); ++i, ahead.advance(T::kCols)) {
      weights.start(stage(i), ahead);
    }
    TileOutput<T>::prepare(product, work, batch.counters);
    if (!waits_first) wait_for_earlier_kernels();
    const InputCopies<T> inputs(work, product.in, batch.input_rows);
    ahead = start;
#pragma unroll 1
    for (int i = 0; i < T::kStages - 1; ++i, ahead.advance(T::kCols)) {
      if (!ahead.done()) inputs.start(stage(i), ahead);
      commit_copies();
    }
    stream(work, start, [&](std::byte* to) {
      if (!ahead.done()) {
        weights.start(to, ahead);
        inputs.start(to, ahead);
      }
      commit_copies();
      ahead.advance(T::kCols);
    });
    if (batch.upcoming_share > 0 && warp_index() == 0) {
      const int bytes = batch.upcoming_share / kWarpSize;
      prefetch(batch.upcoming + (block_x() * kWarpSize + lane_index()) * bytes, bytes);
    }
    if (batch.gating.arrivals != nullptr) activate();
    if constexpr (T::kSize == TileSize::kSmall) {
      if (batch.norming.arrivals != nullptr) norm_rows<T>(batch.norming, batch.blocks);
    }
  }

  // Works the assignment out anew: to keep it would take registers from the main loop.
  OUTRIDER_DEVICE void activate() const {
    int block = block_x();
    asm volatile("" : "+r"(block));
    const int index = product_of(block);
    const Assignment work = assignment(batch.products[index], block - batch.first_blocks[index], 0);
    activate_tile<T>(batch.gating, work, batch.terms);
  }

  // Multiplies stage after stage, and has `refill` reuse each one that all warps have finished.
  template <class Refill>
  OUTRIDER_DEVICE void stream(const Assignment& work, Cursor cursor, Refill refill) const {
    // Half-empty tiles have shorter code of their own, where it pays.
    constexpr bool kHasHalf = T::kSize < TileSize::kLarge && weight_terms(T::kEncoding) == 1;
    constexpr int kHalf = kHasHalf ? T::kWarpGroups / 2 : 0;
    const int rows = T::warp_strip() < work.strips ? work.rows - T::warp_row() : 0;
    int current = 0;
    int finished = T::kStages - 1;
#pragma unroll 1
    for (bool first_slice = true; !cursor.done(); first_slice = false) {
      Sums<T> sums{};
#pragma unroll 1
      do {
        wait_for_copies<T::kStages - 2>();
        sync_block();
        refill(stage(finished));
        if (rows > kHalf * kGroupRows) {
          sums.template add_stage<T::kWarpGroups>(stage(current), work.weight, cursor.col());
        } else if constexpr (kHasHalf) {
          if (rows > 0) sums.template add_stage<kHalf>(stage(current), work.weight, cursor.col());
        }
        finished = current;
        current = current + 1 == T::kStages ? 0 : current + 1;
      } while (!cursor.advance(T::kCols));
      TileOutput<T>().add(sums, first_slice);
    }
  }
};

}  // namespace outrider::cuda
