#include "state/layout.h"

#include <algorithm>

namespace outrider {
namespace {

// Returns where the addition starts, and keeps the next one aligned.
std::size_t extend(std::size_t& total, std::size_t bytes) {
  constexpr std::size_t kAlignment = 64;
  const std::size_t offset = total;
  total += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return offset;
}

}  // namespace

CacheId StateLayout::add_cache(const CacheShape& shape, int window) {
  auto group = std::ranges::find(groups_, window, &PageGroup::window);
  if (group == groups_.end()) group = groups_.insert(group, {window});
  const int index = static_cast<int>(group - groups_.begin());
  group->caches.push_back({index, extend(group->page_bytes, shape.page_bytes()), shape});
  return group->caches.back();
}

std::size_t StateLayout::add_recurrent(std::size_t floats) {
  return extend(recurrent_bytes_, floats * sizeof(float));
}

void StateLayout::add_carry(int floats) {
  if (groups_.empty()) groups_.push_back({0});  // a faulty config gave no layers
  carry_offset_ = extend(groups_.front().page_bytes, floats * sizeof(float));
}

bool StateLayout::needs_resume_points() const {
  return recurrent_bytes_ > 0 ||
         std::ranges::any_of(groups_, [](const PageGroup& group) { return group.window > 0; });
}

std::size_t StateLayout::bytes_per_token() const {
  const auto full = std::ranges::find(groups_, 0, &PageGroup::window);
  return full == groups_.end() ? 0 : full->page_bytes / kPageTokens;
}

std::size_t StateLayout::sequence_bytes(int tokens, int rows) const {
  std::size_t bytes = recurrent_bytes_;
  for (const PageGroup& group : groups_) {
    int pages = pages_for(tokens);
    if (group.window > 0)
      pages = std::min(pages, pages_for(group.window + std::min(rows, tokens)) + 1);
    bytes += group.page_bytes * pages;
  }
  return bytes;
}

}  // namespace outrider
