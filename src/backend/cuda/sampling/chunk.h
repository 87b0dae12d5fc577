#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/cuda/sampling/best.h"

// A row of scores is read by many thread blocks at once: x is the row, and y a chunk of it.
namespace outrider::cuda {

constexpr int kChunkThreads = Selector::kFew;
constexpr int kThreadScores = 16;
constexpr int kChunkScores = kChunkThreads * kThreadScores;

OUTRIDER_DEVICE int chunk_start() { return block_y() * kChunkScores; }
OUTRIDER_DEVICE int column_of(int item) {
  return chunk_start() + item * kChunkThreads + thread_index();
}

// Minus infinity past the end of the row.
OUTRIDER_DEVICE void load_chunk(float (&scores)[kThreadScores], const float* row, int size) {
#pragma unroll
  for (int i = 0; i < kThreadScores; ++i) {
    scores[i] = column_of(i) < size ? row[column_of(i)] : -INFINITY;
  }
}

// Each row's keys that may be among its best, in any order. There is room for all its scores.
struct Shortlists {
  Key* keys;
  int* sizes;  // zero at first
  int capacity;

  OUTRIDER_DEVICE Key* of(int row) const { return keys + std::size_t{1} * row * capacity; }
  OUTRIDER_DEVICE void append(int row, Key key) const { of(row)[atomic_add(sizes + row, 1)] = key; }

  // How many rows to work on at a time.
  static int batch_rows(int rows, int capacity) {
    const std::size_t room = Scratch::kWorkspaceBytes / 2 / (sizeof(Key) * std::max(capacity, 1));
    return static_cast<int>(std::clamp<std::size_t>(room, 1, rows));
  }
};

// Appends the chunk's best `count` keys, and a few more. `exact(item)` gives an item's key, whose
// score is at most `bounds[item]`. Items with a bound of NaN or minus infinity have no key.
template <class Exact>
OUTRIDER_DEVICE void shortlist_chunk(const Shortlists& lists, Selector& selector, int count,
                                     const float (&bounds)[kThreadScores], Exact exact) {
  float highest = -INFINITY;
  int favourite = -1;
#pragma unroll
  for (int i = 0; i < kThreadScores; ++i) {
    if (bounds[i] > highest) {
      highest = bounds[i];
      favourite = i;
    }
  }
  const Key cutoff = selector.rough_cutoff(favourite < 0 ? kNoKey : exact(favourite), count);
  std::uint32_t hopeful = 0;
#pragma unroll
  for (int i = 0; i < kThreadScores; ++i) {
    if (bounds[i] > -INFINITY && key_of(bounds[i], column_of(i)) >= cutoff) hopeful |= 1U << i;
  }
  while (hopeful != 0) {
    const int item = 31 - leading_zeros(hopeful);
    hopeful ^= 1U << item;
    if (const Key key = exact(item); key >= cutoff) lists.append(block_x(), key);
  }
}

}  // namespace outrider::cuda
