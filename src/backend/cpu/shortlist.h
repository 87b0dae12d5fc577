#pragma once

#include <limits>
#include <span>
#include <vector>

namespace outrider::cpu {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

struct Scored {
  int index;
  float score;
};

// Ties go to the lower index.
constexpr bool beats(const Scored& a, const Scored& b) {
  return a.score != b.score ? a.score > b.score : a.index < b.index;
}

// The best few of a stream of scores, in linear time. Its memory is kept from one use to the next.
class Shortlist {
 public:
  void reset(int count);  // at least 1

  // A score that does not exceed this can no longer make the list.
  float threshold() const { return threshold_; }

  // Indices must ascend. NaN and minus infinity are ignored.
  void offer(int index, float score) {
    if (score > threshold_) admit({index, score});
  }

  // The result, which may be shorter than the count.
  std::span<Scored> unordered();
  std::span<const Scored> by_score();
  std::span<const Scored> by_index();

 private:
  void admit(Scored entry);
  void trim();

  std::vector<Scored> entries_;
  std::size_t count_ = 0;
  float threshold_ = kMinusInfinity;
};

// Weighs scores as a softmax does, with the best of them weighing 1.
struct Odds {
  float best;
  float temperature;

  double sum(std::span<const Scored> entries) const;
  // The worst of the fewest best entries that together weigh `mass`, or else of all. It reorders
  // them, in linear time. There must be at least one.
  Scored last_needed(std::span<Scored> entries, double mass) const;
};

}  // namespace outrider::cpu
