#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/attention/pages.h"
#include "backend/cuda/matmul/numbers.h"

// The operands of mma_bf16, each a sum of BF16 terms. simt.h says what a lane holds.
namespace outrider::cuda {

template <int kTerms, int kWords>
struct Fragment {
  std::uint32_t terms[kTerms][kWords];

  OUTRIDER_DEVICE void set(int word, float low, float high) {
#pragma unroll
    for (int i = 0; i < kTerms; ++i) terms[i][word] = take_bf16_term(low, high);
  }
};

template <int kTerms>
using LeftFragment = Fragment<kTerms, 4>;
template <int kTerms>
using RightFragment = Fragment<kTerms, 2>;

template <class Element>
constexpr int kTermsOf = sizeof(Element) == sizeof(float) ? 3 : 1;

// sums += left * right, without the products that are below a float's precision. Tensor cores
// truncate, so several products are summed apart, smallest first, and then added with rounding.
template <int kLeft, int kRight>
OUTRIDER_DEVICE void multiply_add(float (&sums)[4], const LeftFragment<kLeft>& left,
                                  const RightFragment<kRight>& right) {
  if constexpr (kLeft * kRight == 1) {
    mma_bf16(sums, left.terms[0], right.terms[0]);
  } else {
    float products[4] = {};
#pragma unroll
    for (int order = 2; order >= 0; --order) {
#pragma unroll
      for (int i = 0; i < kLeft; ++i) {
        const int j = order - i;
        if (j >= 0 && j < kRight) mma_bf16(products, left.terms[i], right.terms[j]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += products[i];
  }
}

// Rows of entries in shared memory. The loads take the 16 by 16 square at (row, column).
template <class Element>
struct StagedRows {
  using Right = RightFragment<kTermsOf<Element>>;
  const std::byte* bytes;
  int pitch;

  OUTRIDER_DEVICE const Element* at(int row, int column) const {
    return reinterpret_cast<const Element*>(bytes + row * pitch) + column;
  }

  // For BF16 only.
  OUTRIDER_DEVICE void load_left(LeftFragment<1>& left, int row, int column) const {
    const int lane = lane_index();
    load_matrices(left.terms[0], at(row + lane % 16, column + lane / 16 * 8));
  }

  // To multiply by the square's transpose: right[i] has rows 8i to 8i + 7.
  OUTRIDER_DEVICE void load_keys(Right (&right)[2], int row, int column) const {
    const int lane = lane_index();
    if constexpr (kTermsOf<Element> == 1) {
      std::uint32_t words[4];
      load_matrices(words, at(row + lane % 8 + lane / 16 * 8, column + lane / 8 % 2 * 8));
      take_words(right, words);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = at(row + i / 2 * 8 + lane / 4, column + i % 2 * 8 + lane % 4 * 2);
        right[i / 2].set(i % 2, pair[0], pair[1]);
      }
    }
  }

  // To multiply by the square: right[i] has columns 8i to 8i + 7.
  OUTRIDER_DEVICE void load_values(Right (&right)[2], int row, int column) const {
    const int lane = lane_index();
    if constexpr (kTermsOf<Element> == 1) {
      std::uint32_t words[4];
      load_matrices_transposed(words, at(row + lane % 16, column + lane / 16 * 8));
      take_words(right, words);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int upper = row + i % 2 * 8 + lane % 4 * 2;
        const int own = column + i / 2 * 8 + lane / 4;
        right[i / 2].set(i % 2, *at(upper, own), *at(upper + 1, own));
      }
    }
  }

  OUTRIDER_DEVICE static void take_words(Right (&right)[2], const std::uint32_t (&words)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) right[i / 2].terms[0][i % 2] = words[i];
  }
};

// Over the four lanes that hold one row of a product. Each gets the same bits.
OUTRIDER_DEVICE float quad_sum(float value) {
  value += shuffle_xor(value, 1);
  return value + shuffle_xor(value, 2);
}

OUTRIDER_DEVICE float quad_max(float value) {
  value = fmaxf(value, shuffle_xor(value, 1));
  return fmaxf(value, shuffle_xor(value, 2));
}

}  // namespace outrider::cuda
