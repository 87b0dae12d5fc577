#pragma once

#include <compare>
#include <cstdint>
#include <list>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/sequence.h"

namespace outrider {

using SequenceList = std::list<Sequence>;  // so that moving one between lists cannot fail

// A sequence's claim to a seat and to memory. The lesser comes first.
struct Standing {
  bool is_surplus;     // its request has half of all seats without it, so no priority protects it
  std::int64_t level;  // its priority, less what waiting has earned
  int siblings;        // of its request's running sequences: the older ones, or all if it waits

  auto operator<=>(const Standing&) const = default;
};

// Who comes before whom, as the sequences stand at one moment.
class Precedence {
 public:
  Precedence(const SequenceList& running, const SequenceList& waiting, std::size_t seats,
             double seconds_per_level);

  void count_as_running(const Sequence& sequence);
  Standing of(const Sequence& sequence) const;

  // Keys for sorting. Of equals, the older comes first.
  auto by_standing() const {
    return [this](const Sequence* each) { return std::tuple(of(*each), each->id); };
  }
  // Whole requests are compared, so that one of many short prompts cannot pass for a short one.
  auto by_rows_to_read() const {
    return [this](const Sequence* each) {
      return std::tuple(level_of(*each), rows_of_request(*each), each->id);
    };
  }

 private:
  struct Request {
    std::vector<JobId> running;  // ascending
    std::int64_t rows_to_read = 0;
  };

  std::int64_t level_of(const Sequence& sequence) const;
  std::int64_t rows_of_request(const Sequence& sequence) const;

  int half_of_seats_;
  double seconds_per_level_;
  int best_priority_;
  std::unordered_map<std::uint64_t, Request> requests_;
};

}  // namespace outrider
