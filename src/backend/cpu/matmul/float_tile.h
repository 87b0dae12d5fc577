#pragma once

#include "backend/cpu/matmul/streams.h"

OUTRIDER_SET_BEGIN

// The tile whose sums are floats from start to end. It takes a block of columns as a list of
// operands: a vector of weights from each panel, against four bytes of each row. A Format gives:
//   kOperandsPerBlock, kOperandsPerVector, kGrouped
//   operand(codes, i)          the weights of operand i, counted from `codes`
//   accumulate(sum, operand, x)
template <class Format>
struct FloatTile {
  // A turn of the inner loop reads at least a cache line of each panel.
  static constexpr int kLineOperands = Format::kOperandsPerVector * kCacheLine / kVectorBytes;
  static constexpr int kStep = kLineOperands > 4 ? kLineOperands : 4;
  static constexpr int kRowBytes = Format::kOperandsPerBlock * sizeof(float);

  template <int kRows, int kPanels>
  static void multiply(const Tile& tile) {
    Floats sums[kRows][kPanels];
    OUTRIDER_UNROLL
    for (int i = 0; i < kRows * kPanels; ++i) {
      sums[i / kPanels][i % kPanels] = tile.resume ? load(tile.sums + i * kLanes) : Floats{};
    }
    Streams<kPanels> weights(tile);
    const std::byte* in = tile.in;
    const int unit_blocks = Format::kGrouped ? tile.unit_cols / kBlockCols : 1;
    for (int unit = tile.units; unit > 0; --unit) {
      Floats scales[kPanels] = {};
      if constexpr (Format::kGrouped) {
        OUTRIDER_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) scales[panel] = load(weights[panel]);
        weights.template advance<1>();
      }
      for (int block = unit_blocks; block > 0; --block, in += (kRows - 1) * kRowBytes) {
        OUTRIDER_KEEP_ROLLED
        for (const std::byte* const end = in + kRowBytes; in != end; in += kStep * sizeof(float)) {
          step(weights, scales, in, sums);
          weights.template advance<kStep / Format::kOperandsPerVector>();
        }
      }
    }
    float* const out = tile.sums;
    OUTRIDER_UNROLL
    for (int i = 0; i < kRows * kPanels; ++i) {
      store(out + i * kLanes, sums[i / kPanels][i % kPanels]);
    }
  }

  template <int kRows, int kPanels>
  static OUTRIDER_INLINE void step(const Streams<kPanels>& weights, const Floats (&scales)[kPanels],
                                   const std::byte* in, Floats (&sums)[kRows][kPanels]) {
    OUTRIDER_UNROLL
    for (int i = 0; i < kStep; ++i) {
      Floats operands[kPanels];
      OUTRIDER_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        operands[panel] = Format::operand(weights[panel], i);
        if constexpr (Format::kGrouped) operands[panel] *= scales[panel];
      }
      OUTRIDER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats x = broadcast(in + row * kRowBytes + i * sizeof(float));
        OUTRIDER_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] = Format::accumulate(sums[row][panel], operands[panel], x);
        }
      }
    }
  }
};

// The rows whose sums leave room for the operands. NEON's vectors are short, so bands stay wide.
#if defined(OUTRIDER_AVX512)
constexpr int kFloatWideRows = 6;
constexpr int kFloatMaxRows = 14;
#elif defined(OUTRIDER_NEON)
constexpr int kFloatWideRows = 5;
constexpr int kFloatMaxRows = 5;
#else
constexpr int kFloatWideRows = 2;
constexpr int kFloatMaxRows = 6;
#endif

OUTRIDER_SET_END
