#pragma once

#include <cstddef>
#include <vector>

#include "ops/step_view.h"

namespace outrider {

// Where one layer's cache lies.
struct CacheId {
  int group;
  std::size_t offset;
  CacheShape shape;
};

// Caches with the same window live and die together, so they share pages.
struct PageGroup {
  int window;  // 0: every position is kept
  std::size_t page_bytes = 0;
  std::vector<CacheId> caches;
};

// What a model keeps for each sequence. Layers declare it as they are built; the engine owns it.
class StateLayout {
 public:
  explicit StateLayout(DType cache_type) : cache_type_(cache_type) {}

  DType cache_type() const { return cache_type_; }

  // With a window, a row at position p reads only positions above p - window.
  CacheId add_cache(const CacheShape& shape, int window);
  // Returns the offset, in each sequence's recurrent state, of `floats` values that start at zero.
  std::size_t add_recurrent(std::size_t floats);
  // Gives each page room for what the row after its last one will need of that row: the hidden
  // vector that EAGLE or MTP pairs with the next token. So any cached page can be resumed from.
  // Called once, after a cache has been added.
  void add_carry(int floats);

  const std::vector<PageGroup>& groups() const { return groups_; }
  std::size_t recurrent_bytes() const { return recurrent_bytes_; }
  std::size_t carry_offset() const { return carry_offset_; }  // in the first group's pages

  // Whether a prefix can be resumed only where its state was saved on purpose.
  bool needs_resume_points() const;
  std::size_t bytes_per_token() const;
  // The most that one sequence of `tokens` holds while `rows` of them are being added.
  std::size_t sequence_bytes(int tokens, int rows) const;

 private:
  DType cache_type_;
  std::vector<PageGroup> groups_;
  std::size_t recurrent_bytes_ = 0;
  std::size_t carry_offset_ = 0;
};

constexpr int pages_for(int slots) { return (slots + kPageTokens - 1) / kPageTokens; }

}  // namespace outrider
