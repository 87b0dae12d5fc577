#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

// Flat hash tables for the inner loops, which make and look up millions of small keys.

namespace outrider::grammar {

constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

constexpr std::uint64_t paired(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

constexpr std::uint64_t hash_of(std::uint64_t key) { return mixed(mixed(0, key), 0); }

inline std::uint64_t hash_of(const std::vector<std::uint32_t>& key) {
  std::uint64_t hash = key.size();
  for (const std::uint32_t word : key) hash = mixed(hash, word);
  return hash;
}

// Numbers distinct keys from 0, in the order of their arrival.
template <class Key>
class Interner {
 public:
  std::uint32_t add(Key key) {
    if (2 * keys_.size() >= slots_.size()) grow();
    std::uint32_t& slot = slot_of(key);
    if (slot == kFree) slot = append(std::move(key));
    return slot;
  }

  // A number of its own, for a key that is filled in later.
  std::uint32_t append(Key key) {
    keys_.push_back(std::move(key));
    return size() - 1;
  }

  // Adding a key moves the others.
  Key& operator[](std::uint32_t number) { return keys_[number]; }
  const Key& operator[](std::uint32_t number) const { return keys_[number]; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(keys_.size()); }

 private:
  static constexpr std::uint32_t kFree = UINT32_MAX;

  std::uint32_t& slot_of(const Key& key) {
    for (std::size_t at = hash_of(key);; ++at) {
      std::uint32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == kFree || keys_[slot] == key) return slot;
    }
  }

  void grow() {
    std::size_t count = std::max<std::size_t>(32, slots_.size());
    while (count <= 2 * keys_.size()) count *= 2;
    slots_.assign(count, kFree);
    keys_.reserve(count / 2);
    for (std::uint32_t number = 0; number < size(); ++number) {
      if (std::uint32_t& slot = slot_of(keys_[number]); slot == kFree) slot = number;
    }
  }

  std::vector<Key> keys_;
  std::vector<std::uint32_t> slots_;
};

// The known results of a function. No key may be UINT64_MAX.
class Memo {
 public:
  std::optional<std::uint32_t> find(std::uint64_t key) const {
    const Slot& slot = slots_[index_of(key)];
    return slot.key == key ? std::optional(slot.value) : std::nullopt;
  }

  std::uint32_t keep(std::uint64_t key, std::uint32_t value) {
    if (2 * ++size_ > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.key != kFree) slots_[index_of(slot.key)] = slot;
      }
    }
    slots_[index_of(key)] = {key, value};
    return value;
  }

  std::size_t bytes() const { return slots_.size() * sizeof(Slot); }

 private:
  static constexpr std::uint64_t kFree = UINT64_MAX;

  struct Slot {
    std::uint64_t key = kFree;
    std::uint32_t value = 0;
  };

  std::size_t index_of(std::uint64_t key) const {
    for (std::size_t at = hash_of(key);; ++at) {
      const std::size_t index = at & (slots_.size() - 1);
      if (slots_[index].key == key || slots_[index].key == kFree) return index;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t size_ = 0;
};

}  // namespace outrider::grammar
