#pragma once

#include <compare>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "engine/sequence.h"

namespace outrider {

using SequenceList = std::list<Sequence>;  // so that moving one between lists cannot fail

// A sequence's claim to a seat and to rows. The lesser comes first.
struct Standing {
  std::int64_t level;  // its priority, less what waiting has earned
  int siblings;        // the other sequences of its request that are decoding

  auto operator<=>(const Standing&) const = default;
};

// Who comes before whom, as the sequences stand at one moment.
class Precedence {
 public:
  Precedence(const SequenceList& running, const SequenceList& waiting, double seconds_per_level);

  Standing of(const Sequence& sequence) const;
  // For sorting: of equals, the older comes first.
  auto order() const {
    return [this](const Sequence& sequence) { return std::pair(of(sequence), sequence.id); };
  }

 private:
  double seconds_per_level_;
  int best_priority_;
  std::unordered_map<std::uint64_t, int> decoding_by_request_;
};

}  // namespace outrider
