#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/matmul/fragments.h"
#include "backend/cuda/matmul/tile.h"

namespace outrider::cuda {

// A warp's sums over one slice: for each of its strips and each group of eight rows, an mma's.
template <class T>
struct Sums {
  float at[T::kWarpStrips][T::kWarpGroups][4];

  // Adds a stage, which starts at column `col`, for the warp's first kGroups groups.
  template <int kGroups>
  OUTRIDER_DEVICE void add_stage(const std::byte* stage, const PackedView& weight, int col) {
    const int unit_step = T::kSteps == kUnitSteps ? 0 : col / kStepCols % kUnitSteps;
#pragma unroll 1
    for (int step = 0; step < T::kSteps; step += kStepsAtOnce) {
      add_steps<kGroups>(stage, weight, unit_step, step);
    }
  }

 private:
  using Weights = WeightFragments<T::kEncoding>;
  // Unrolled steps overlap their loads with each other's arithmetic, as far as registers allow.
  static constexpr int kStepsAtOnce = Weights::kTerms > 1 || (scales_sums(T::kEncoding) &&
                                                              T::kSize != TileSize::kSmall)
                                          ? 1
                                          : T::kSteps;
  using Scales = float[T::kWarpStrips][kStepsAtOnce][2];

  struct InputFragments {
    std::uint32_t at[2][2];  // by mma; by register

    OUTRIDER_DEVICE void load(const std::byte* stage, int group, int step) {
      const std::byte* const rows = stage + (T::warp_row() + group * kGroupRows) * T::kRowBytes;
      const int row = lane_index() / 4;
      const int piece = step * 4 + lane_index() % 4;
      if constexpr (T::kFloatInput) {
#pragma unroll
        for (int mma = 0; mma < 2; ++mma) {
          const auto values = *reinterpret_cast<const Packet<float, 4>*>(
              rows + T::input_offset(row, 2 * piece + mma));
          at[mma][0] = pack_bf16(values.at[0], values.at[1]);
          at[mma][1] = pack_bf16(values.at[2], values.at[3]);
        }
      } else {
        const auto words =
            *reinterpret_cast<const Packet<std::uint32_t, 4>*>(rows + T::input_offset(row, piece));
#pragma unroll
        for (int i = 0; i < 4; ++i) at[i / 2][i % 2] = words.at[i];
      }
    }
  };

  // The stage starts `unit_step` steps into its unit.
  template <int kGroups>
  OUTRIDER_DEVICE void add_steps(const std::byte* stage, const PackedView& weight, int unit_step,
                                 int first) {
    const std::byte* const codes = stage + T::warp_strip() * T::kStripBytes;
    const auto scales_of = [&](int strip, int i) {
      return stage + T::kScaleOffset + (T::warp_strip() + strip) * ScaleLayout::kMaxUnitBytes +
             lane_scale_offset(weight.scale_layout, T::kEncoding, unit_step + first + i,
                               lane_index());
    };
    Scales scales{};
    if constexpr (scales_sums(T::kEncoding)) load_scales(scales, weight.scale_type, scales_of);
#pragma unroll
    for (int i = 0; i < kStepsAtOnce; ++i) {
      InputFragments inputs[kGroups];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) inputs[group].load(stage, group, first + i);
#pragma unroll
      for (int strip = 0; strip < T::kWarpStrips; ++strip) {
        Weights weights;
        weights.load(codes + strip * T::kStripBytes + (first + i) * step_bytes(T::kEncoding));
        if constexpr (T::kEncoding == Encoding::kNvfp4)
          weights.apply_block_scales(scales_of(strip, i));
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          add_step(at[strip][group], weights, inputs[group], scales[strip][i]);
        }
      }
    }
  }

  // All at once, so that the choice of type does not cut the mma instructions into short runs.
  template <class AddressOf>
  OUTRIDER_DEVICE static void load_scales(Scales& scales, DType type, AddressOf address_of) {
    const auto load_as = [&](DType known) {
#pragma unroll
      for (int i = 0; i < T::kWarpStrips * kStepsAtOnce; ++i) {
        const std::byte* const from = address_of(i / kStepsAtOnce, i % kStepsAtOnce);
        const std::uint32_t word = load_bits(from, 0, 32);
        float(&pair)[2] = scales[i / kStepsAtOnce][i % kStepsAtOnce];
        pair[0] = widen(word, known);
        pair[1] = widen(known == DType::kF32 ? load_bits(from, 1, 32) : word >> 16, known);
      }
    };
    if (type == DType::kBF16) return load_as(DType::kBF16);
    if (type == DType::kF32) return load_as(DType::kF32);
    load_as(DType::kF16);
  }

  OUTRIDER_DEVICE static void multiply(float (&sums)[4], const Weights& weights,
                                       const InputFragments& inputs) {
#pragma unroll
    for (int term = 0; term < Weights::kTerms; ++term) {
      mma_bf16(sums, weights.at[term][0], inputs.at[0]);
      mma_bf16(sums, weights.at[term][1], inputs.at[1]);
    }
  }

  OUTRIDER_DEVICE static void add_step(float (&sums)[4], const Weights& weights,
                                       const InputFragments& inputs, const float (&scales)[2]) {
    if constexpr (scales_sums(T::kEncoding) || Weights::kTerms > 1) {
      float step[4] = {};
      multiply(step, weights, inputs);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] = fmaf(step[i], Weights::kTerms > 1 ? 1 : scales[i / 2], sums[i]);
      }
    } else {
      multiply(sums, weights, inputs);
    }
  }
};

}  // namespace outrider::cuda
