#pragma once

#include <cstddef>

#include "backend/cpu/attention_plan.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/simd/simd.h"
#include "ops/matrix.h"
#include "ops/step_view.h"

OUTRIDER_SET_BEGIN

constexpr int kBlock = 64;          // cache entries that are multiplied at a time
constexpr int kStrip = 2 * kLanes;  // widths are padded to whole strips

// A page is [heads, slots, key then value].
inline std::size_t entry_bytes(const CacheShape& shape) {
  return (shape.type == DType::kBF16 ? 2 : 4) * (shape.key_width + shape.value_width);
}

// The entries of one sequence at one cache head.
class HeadEntries {
 public:
  HeadEntries(const CacheView& cache, const StepSequence& sequence, int head)
      : pages_(cache.pages + sequence.first_page),
        bytes_(entry_bytes(cache.shape)),
        offset_(cache.offset + head * kPageTokens * bytes_) {}

  std::size_t bytes() const { return bytes_; }
  std::byte* at(unsigned slot) const {
    return pages_[slot / kPageTokens] + offset_ + slot % kPageTokens * bytes_;
  }

 private:
  std::byte* const* pages_;
  std::size_t bytes_;
  std::size_t offset_;
};

// Up to kBlock entries, from anywhere in a cache, as the columns of a matrix product. Every sum is
// one chain of multiply-adds in one lane, so it does not depend on the rows or columns beside it.
class EntryBlock {
 public:
  // With `latent`, a value is the start of its key.
  void configure(const CacheShape& shape, bool latent);

  // Callers write the entries' addresses here, and then say which columns they filled.
  const std::byte** entries() { return entries_; }
  void adopt(Range columns);

  // Readies for `score` the keys of the kLanes columns from `first`, a multiple of kLanes.
  void transpose_keys(int first);

  // scores[q, c] = queries[q] · key c. Queries are padded with zeros to whole strips, and `scores`
  // has kBlock columns. Those near `columns` are overwritten with garbage.
  void score(Matrix queries, Range columns, float* scores) const;

  // sums[q] += shares[q, c] * value c for each column in turn. `shares` has kBlock columns. `sums`
  // is whole strips wide; from a BF16 cache, each holds its even channels and then its odd ones.
  void accumulate(const float* shares, Range columns, Matrix sums) const;

 private:
  const std::byte* entries_[kBlock];
  bool bf16_ = false;
  bool ragged_ = false;  // entries are not whole strips wide, so padded copies are read
  int key_bytes_ = 0;
  int value_bytes_ = 0;
  int padded_key_bytes_ = 0;
  int padded_entry_bytes_ = 0;
  int value_offset_ = 0;
  float* keys_ = nullptr;  // [32-bit words of a key, kBlock]
  Scratch key_scratch_;
  Scratch padded_scratch_;
};

OUTRIDER_SET_END
