#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace outrider {

// The most recently used values that fit two limits. Any thread may call it.
template <class Value>
class RecentlyUsed {
 public:
  RecentlyUsed(std::size_t max_entries, std::size_t max_bytes)
      : max_entries_(max_entries), max_bytes_(max_bytes) {}

  std::optional<Value> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return move_to_front(key) ? std::optional(entries_.front().value) : std::nullopt;
  }

  // A key that is known keeps its first value. The key's size counts beside `bytes`.
  void remember(std::string key, Value value, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    bytes += key.size();
    if (move_to_front(key) || bytes > max_bytes_) return;
    entries_.push_front({std::move(key), std::move(value), bytes});
    bytes_ += bytes;
    while (entries_.size() > max_entries_ || bytes_ > max_bytes_) {
      bytes_ -= entries_.back().bytes;
      entries_.pop_back();
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    std::size_t bytes;
  };

  bool move_to_front(const std::string& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return false;
    entries_.splice(entries_.begin(), entries_, found);
    return true;
  }

  const std::size_t max_entries_;
  const std::size_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace outrider
