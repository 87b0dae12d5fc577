#pragma once

#include <cstring>

#include "backend/cpu/matmul/codes.h"
#include "backend/cpu/matmul/streams.h"

OUTRIDER_SET_BEGIN

// The tile whose sums are floats from start to end. It takes a block of columns as a list of
// operands: a vector of weights from each panel, against four bytes of each row. A Format gives:
//   kOperandsPerBlock, kOperandsPerVector, kGrouped
//   operand(codes, i)          the weights of operand i, counted from `codes`
//   kStaged, stage(codes, out) if set, operands are read from a copy twice as wide, made by this
//   accumulate(sum, operand, x)
template <class Format>
struct FloatTile {
  // A turn of the inner loop reads at least a cache line of each panel.
  static constexpr int kLineOperands = Format::kOperandsPerVector * kCacheLine / kVectorBytes;
  static constexpr int kStep = kLineOperands > 4 ? kLineOperands : 4;
  static constexpr int kStepVectors = kStep / Format::kOperandsPerVector;
  static constexpr int kRowBytes = Format::kOperandsPerBlock * sizeof(float);

  // There are no registers to keep a vector of codes from one of its operands to the next.
  template <int kRows, int kPanels>
  static constexpr bool kIsTight = (kRows + 2) * kPanels + 2 > kRegisters;

  template <int kRows, int kPanels>
  static void multiply(const Tile& tile) {
    float* const out = tile.sums;
    Streams<kPanels> weights(tile);
    const std::byte* in = tile.in;
    Floats sums[kRows][kPanels] = {};
    if constexpr (Format::kGrouped) {
      // Each unit is summed from zero, and its share added to the totals, which stay in L1.
      if (!tile.resume) std::memset(out, 0, sizeof sums);
      for (int unit = tile.units; unit > 0; --unit) {
        const Streams<kPanels> scales = weights;
        weights.template advance<1>();
        sum_blocks(tile.unit_cols / kBlockCols, weights, in, sums);
        OUTRIDER_UNROLL
        for (int i = 0; i < kRows * kPanels; ++i) {
          Floats& sum = sums[i / kPanels][i % kPanels];
          store(out + i * kLanes, mul_add(sum, load(scales[i % kPanels]), load(out + i * kLanes)));
          sum = Floats{};
        }
      }
    } else {
      if (tile.resume) {
        OUTRIDER_UNROLL
        for (int i = 0; i < kRows * kPanels; ++i)
          sums[i / kPanels][i % kPanels] = load(out + i * kLanes);
      }
      sum_blocks(tile.units, weights, in, sums);
      OUTRIDER_UNROLL
      for (int i = 0; i < kRows * kPanels; ++i)
        store(out + i * kLanes, sums[i / kPanels][i % kPanels]);
    }
  }

  template <int kRows, int kPanels>
  static OUTRIDER_INLINE void sum_blocks(int blocks, Streams<kPanels>& weights,
                                         const std::byte*& in, Floats (&sums)[kRows][kPanels]) {
    for (; blocks > 0; --blocks, in += (kRows - 1) * kRowBytes) {
      OUTRIDER_KEEP_ROLLED
      for (const std::byte* const end = in + kRowBytes; in != end; in += kStep * sizeof(float)) {
        step(weights, in, sums);
        weights.template advance<kStepVectors>();
      }
    }
  }

  template <int kRows, int kPanels>
  static OUTRIDER_INLINE void step(const Streams<kPanels>& weights, const std::byte* in,
                                   Floats (&sums)[kRows][kPanels]) {
    alignas(kVectorBytes) std::byte staged[kPanels][2 * kStepVectors * kVectorBytes];
    if constexpr (Format::kStaged) {
      OUTRIDER_UNROLL
      for (int i = 0; i < kPanels * kStepVectors; ++i) {
        Format::stage(code_vector(weights[i % kPanels], i / kPanels),
                      staged[i % kPanels] + i / kPanels * 2 * kVectorBytes);
      }
      forget_memory(staged);
    }
    OUTRIDER_UNROLL
    for (int i = 0; i < kStep; ++i) {
      if constexpr (kIsTight<kRows, kPanels>) forget_memory();
      Floats operands[kPanels];
      OUTRIDER_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        operands[panel] = Format::operand(Format::kStaged ? staged[panel] : weights[panel], i);
      }
      OUTRIDER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats x = broadcast(in + row * kRowBytes + i * sizeof(float));
        OUTRIDER_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          sums[row][panel] = settled(Format::accumulate(sums[row][panel], operands[panel], x));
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
