#pragma once

#include <vector>

#include "engine/sequence.h"

namespace outrider {

// The rows of one step that go to prompts, as they are handed out.
class PrefillChunk {
 public:
  explicit PrefillChunk(int rows) : rows_left_(rows) {}

  // Adds up to `rows` of those left to the work of a running sequence that is not yet decoding. Its
  // work stops at its prompt's end, or at the next place where its state is saved.
  void give(Sequence& sequence, int rows);

  int rows_left() const { return rows_left_; }
  bool ends_a_prompt() const;
  const std::vector<Work>& works() const { return works_; }  // one for each sequence

 private:
  int rows_left_;
  std::vector<Work> works_;
};

}  // namespace outrider
