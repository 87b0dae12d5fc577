#include "engine/prefill_chunk.h"

#include <algorithm>

namespace outrider {

void PrefillChunk::give(Sequence& sequence, int rows) {
  const auto known = std::ranges::find(works_, &sequence, &Work::sequence);
  Work& work = known != works_.end() ? *known : works_.emplace_back(Work{&sequence});
  const int start = sequence.target.length();
  int end = std::min(sequence.prefill_end(), start + work.prefill_rows + rows);
  for (const int point : sequence.resume_points) {
    if (point > start) end = std::min(end, point);
  }
  rows_left_ -= end - start - work.prefill_rows;
  work.prefill_rows = end - start;
}

bool PrefillChunk::ends_a_prompt() const {
  return std::ranges::any_of(
      works_, [](const Work& work) { return work.prefill_rows == work.sequence->rows_to_read(); });
}

}  // namespace outrider
