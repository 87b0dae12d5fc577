// The kernels are tested on the emulator, so a layout that both had wrong would go unnoticed.

#include <gtest/gtest.h>

#include <cute/tensor.hpp>

#include "backend/cuda/emulator/fragments.h"

namespace outrider::emulator {
namespace {

constexpr int kLanes = 32;

using Mma = cute::MMA_Traits<cute::SM80_16x8x16_F32BF16BF16F32_TN>;

// `layout` maps a lane and a value to an index, from which `place_of` must get what `ours` gives.
template <class Layout, class PlaceOf>
void expect_same(Layout layout, int values, PlaceOf place_of, Place (*ours)(int, int)) {
  ASSERT_EQ(cute::size(layout), kLanes * values);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int value = 0; value < values; ++value) {
      EXPECT_EQ(ours(lane, value), place_of(layout(lane, value))) << lane << ", " << value;
    }
  }
}

// CuTe counts down the columns of A [M, K] and C [M, N], and takes B as [N, K].
TEST(Fragments, OfMmaAreCutes) {
  const auto down_columns = [](int index) { return Place{index % 16, index / 16}; };
  const auto along_rows = [](int index) { return Place{index / 8, index % 8}; };
  expect_same(Mma::ALayout(), 8, down_columns, place_in_a);
  expect_same(Mma::BLayout(), 4, along_rows, place_in_b);
  expect_same(Mma::CLayout(), 4, down_columns, place_in_c);
}

// For a copy, CuTe numbers the bits that move, and says which lane gives each and which gets it.
template <class Load>
void expect_same_load(bool transposed) {
  constexpr int kBits = 16;
  const typename cute::Copy_Traits<Load>::SrcLayout given;
  const typename cute::Copy_Traits<Load>::DstLayout received;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int value = 0; value < 8; ++value) {
      const auto [row, column] = place_in_rows(lane, value, transposed);
      EXPECT_EQ(given(row, column * kBits), received(lane, value * kBits)) << lane << ", " << value;
    }
  }
}

TEST(Fragments, OfLdmatrixAreCutes) {
  expect_same_load<cute::SM75_U32x4_LDSM_N>(/*transposed=*/false);
  expect_same_load<cute::SM75_U16x8_LDSM_T>(/*transposed=*/true);
}

}  // namespace
}  // namespace outrider::emulator
