#include "backend/cpu/shortlist.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace outrider::cpu {
namespace {

constexpr auto kBetter = [](const Scored& a, const Scored& b) { return beats(a, b); };

// Moves the best `count` entries to the front, with the worst of them last.
void bring_forward(std::span<Scored> entries, std::size_t count) {
  std::nth_element(entries.begin(), entries.begin() + count - 1, entries.end(), kBetter);
}

}  // namespace

void Shortlist::reset(int count) {
  entries_.clear();
  OUTRIDER_ASSERT(count >= 1);
  count_ = count;
  threshold_ = kMinusInfinity;
}

void Shortlist::admit(Scored entry) {
  entries_.push_back(entry);
  if (entries_.size() == 2 * count_) trim();
}

void Shortlist::trim() {
  if (entries_.size() <= count_) return;
  bring_forward(entries_, count_);
  entries_.resize(count_);
  threshold_ = entries_.back().score;
}

std::span<Scored> Shortlist::unordered() {
  trim();
  return entries_;
}

std::span<const Scored> Shortlist::by_score() {
  trim();
  std::sort(entries_.begin(), entries_.end(), kBetter);
  return entries_;
}

std::span<const Scored> Shortlist::by_index() {
  trim();
  std::sort(entries_.begin(), entries_.end(),
            [](const Scored& a, const Scored& b) { return a.index < b.index; });
  return entries_;
}

double Odds::sum(std::span<const Scored> entries) const {
  double total = 0;
  for (const Scored& entry : entries) {
    total += entry.score == best ? 1 : std::exp((entry.score - best) / temperature);
  }
  return total;
}

Scored Odds::last_needed(std::span<Scored> entries, double mass) const {
  while (entries.size() > 1) {
    const std::size_t half = entries.size() / 2;
    bring_forward(entries, half);
    const double upper = sum(entries.first(half));
    if (upper >= mass) {
      entries = entries.first(half);
    } else {
      mass -= upper;
      entries = entries.subspan(half);
    }
  }
  return entries.front();
}

}  // namespace outrider::cpu
