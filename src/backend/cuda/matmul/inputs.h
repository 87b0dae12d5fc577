#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/numbers.h"
#include "backend/cuda/matmul/product.h"

// Turns float32 rows into the matmul's Input.
namespace outrider::cuda {

constexpr int input_terms(Precision precision) { return precision == Precision::kFloat32 ? 3 : 1; }

// Of one term.
constexpr std::size_t input_row_bytes(int cols) {
  return sizeof(std::uint16_t) * kUnitCols * divide_up(cols, kUnitCols);
}

inline Input take_input(Scratch& scratch, int rows, int cols, int terms) {
  const std::size_t term_bytes = rows * input_row_bytes(cols);
  return {scratch.take<std::byte>(terms * term_bytes),
          static_cast<std::uint32_t>(input_row_bytes(cols)),
          static_cast<std::uint32_t>(term_bytes)};
}

constexpr int kInputThreads = 128;
constexpr int kInputPairs = 4;  // for each thread

constexpr int input_blocks(const Input& input) {
  return static_cast<int>(divide_up(input.term_bytes / 4, kInputThreads * kInputPairs));
}

// Columns `col`, which is even, and the next.
OUTRIDER_DEVICE void write_pair(const Input& input, int row, int col, int terms, float low,
                                float high) {
  auto* const word = reinterpret_cast<std::uint32_t*>(input.data + row * input.row_bytes) + col / 2;
#pragma unroll 1
  for (int term = terms - 1; term >= 0; --term) {
    word[term * (input.term_bytes / 4)] = take_bf16_term(low, high);
  }
}

// One block's share of writing `from` to all of `input`.
OUTRIDER_DEVICE void write_input(const Input& input, const Matrix& from, int terms, int block) {
  const std::uint32_t row_pairs = input.row_bytes / 4;
  const std::uint32_t pairs = input.term_bytes / 4;
  const std::uint32_t first = block * kInputThreads * kInputPairs + thread_index();
  float values[kInputPairs][2];
#pragma unroll
  for (int i = 0; i < kInputPairs; ++i) {
    const std::uint32_t pair = first + i * kInputThreads;
    const int row = static_cast<int>(pair / row_pairs);
    const int col = static_cast<int>(pair % row_pairs * 2);
    values[i][0] = pair < pairs && col < from.cols ? row_of(from, row)[col] : 0;
    values[i][1] = pair < pairs && col + 1 < from.cols ? row_of(from, row)[col + 1] : 0;
  }
#pragma unroll 1
  for (int term = terms - 1; term >= 0; --term) {
    auto* const words = reinterpret_cast<std::uint32_t*>(input.data) + term * pairs;
#pragma unroll
    for (int i = 0; i < kInputPairs; ++i) {
      const std::uint32_t pair = first + i * kInputThreads;
      if (pair < pairs) words[pair] = take_bf16_term(values[i][0], values[i][1]);
    }
  }
}

}  // namespace outrider::cuda
