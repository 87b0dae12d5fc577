#pragma once

#include <cstdint>

#include "backend/cuda/kernel.h"

// Exact selection among scores by one thread block. Only integers are summed, so the answer does
// not depend on the order of a list, nor on the order in which threads arrive.
namespace outrider::cuda {

// A score and its index, as one number that is larger for a better score and then for a lower
// index. Its last bit tells +0 from -0, which are otherwise equal.
using Key = unsigned long long;
constexpr Key kNoKey = 0;
constexpr Key kLeastKey = 1;

using Weight64 = unsigned long long;

OUTRIDER_DEVICE Key key_of(float score, int index) {
  constexpr std::uint32_t kSign = 0x80000000;
  const std::uint32_t bits = bits_of_float(score);
  const std::uint32_t ordered = bits > kSign ? ~bits : bits | kSign;
  return Key{ordered} << 32 | ~(static_cast<std::uint32_t>(index) << 1 | (bits == kSign));
}

OUTRIDER_DEVICE int index_of(Key key) {
  return static_cast<int>(~static_cast<std::uint32_t>(key) >> 1);
}

OUTRIDER_DEVICE float score_of(Key key) {
  const auto ordered = static_cast<std::uint32_t>(key >> 32);
  if (key % 2 == 0) return -0.0F;
  return float_of_bits(ordered >> 31 ? ordered & 0x7fffffff : ~ordered);
}

OUTRIDER_DEVICE Key larger(Key a, Key b) { return a > b ? a : b; }

// Lies in shared memory. Every thread of the block calls its functions, which end with a barrier.
// A cutoff keeps the keys that are at least as large. It is never below kLeastKey.
class Selector {
 public:
  static constexpr int kFew = 256;  // a block has at least this many threads

  // Keeps the fewest best keys whose weights reach `target`, or all if they do not. Thread t reads
  // keys t, t + kThreads and so on, and skips kNoKey.
  template <int kThreads, class Weigh>
  OUTRIDER_DEVICE Key cutoff_by_weight(const Key* keys, int size, Weight64 target, Weigh weigh) {
    static_assert(kThreads >= kFew);
    if (size > kFew) return narrow_down<kThreads>(keys, size, target, weigh);
    const Key own = thread_index() < size ? keys[thread_index()] : kNoKey;
    return compare_all(thread_index(), size, own, own == kNoKey ? 0 : weigh(own), target);
  }

  template <int kThreads>
  OUTRIDER_DEVICE Key cutoff(const Key* keys, int size, int count) {
    if (size <= count) return kLeastKey;
    return cutoff_by_weight<kThreads>(keys, size, count, [](Key) { return Weight64{1}; });
  }

  // Keeps `count` of the keys that threads name, one each from kFew threads. If they name their
  // best, little more than `count` of all their keys pass it.
  OUTRIDER_DEVICE Key rough_cutoff(Key own, int count) {
    constexpr int kGroup = kFew / kWarpSize;
    if (count > kFew) return kLeastKey;
    if (count > kWarpSize / 2) return compare_all(thread_index(), kFew, own, own != kNoKey, count);
#pragma unroll
    for (int mask = 1; mask < kGroup; mask *= 2) own = larger(own, shuffle_xor(own, mask));
    const int place = thread_index() % kGroup == 0 ? thread_index() / kGroup : kFew;
    return compare_all(place, kWarpSize, own, own != kNoKey, count);
  }

 private:
  static constexpr int kBins = 256;

  // Shared memory adds 32 bits in one instruction, and 64 only in a loop.
  struct Bin {
    unsigned low;
    unsigned high;

    OUTRIDER_DEVICE Weight64 weight() const { return Weight64{high} << 32 | low; }
    OUTRIDER_DEVICE void add(Weight64 weight) {
      const auto part = static_cast<unsigned>(weight);
      const unsigned carry = atomic_add(&low, part) + part < part;
      const unsigned rest = static_cast<unsigned>(weight >> 32) + carry;
      if (rest != 0) atomic_add(&high, rest);
    }
  };

  // Each of the first `size` places sums the weights of the better keys.
  OUTRIDER_DEVICE Key compare_all(int place, int size, Key own, Weight64 weight, Weight64 target) {
    if (place < size) few_[place] = {{own, weight}};
    if (thread_index() == 0) found_ = kLeastKey;
    sync_block();
    if (thread_index() < size) {
      const Weighted mine = few_[thread_index()];
      Weight64 above = 0;
      for (int i = 0; i < size; ++i) {
        const Weighted other = few_[i];
        if (other.at[0] > mine.at[0]) above += other.at[1];
      }
      if (above < target && above + mine.at[1] >= target) found_ = mine.at[0];
    }
    sync_block();
    return take_found();
  }

  // Finds the cutoff a byte at a time, from a histogram of the keys that agree with it so far.
  template <int kThreads, class Weigh>
  OUTRIDER_DEVICE Key narrow_down(const Key* keys, int size, Weight64 target, Weigh weigh) {
    if (thread_index() < kBins) bins_[thread_index()] = {};
    sync_block();
    Key prefix = 0;
    for (int shift = 56; shift >= 0 && target > 0; shift -= 8) {
      int bin = 0;
      Weight64 pending = 0;  // most keys share their first byte, and would queue for its bin
#pragma unroll 4
      for (int i = thread_index(); i < size; i += kThreads) {
        const Key key = keys[i];
        const Key digit = (key ^ prefix) >> shift;
        if (key == kNoKey || digit >= kBins) continue;
        if (static_cast<int>(digit) != bin && pending != 0) {
          bins_[bin].add(pending);
          pending = 0;
        }
        bin = static_cast<int>(digit);
        pending += weigh(key);
      }
      if (pending != 0) bins_[bin].add(pending);
      sync_block();
      if (warp_index() == 0) choose_bin(prefix, shift, target);
      sync_block();
      prefix = found_;
      target = missing_;
    }
    return larger(take_found(), kLeastKey);
  }

  // Empties the bins. Leaves no weight missing if all that is left is to be kept.
  OUTRIDER_DEVICE void choose_bin(Key prefix, int shift, Weight64 target) {
    constexpr int kLaneBins = kBins / kWarpSize;
    const int top = kBins - 1 - lane_index() * kLaneBins;
    Weight64 own = 0;
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) own += bins_[top - i].weight();
    Weight64 through = own;
#pragma unroll
    for (int lanes = 1; lanes < kWarpSize; lanes *= 2) {
      const Weight64 earlier = shuffle_up(through, lanes);
      if (lane_index() >= lanes) through += earlier;
    }
    Weight64 above = through - own;
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) {
      const Weight64 reached = above + bins_[top - i].weight();
      bins_[top - i] = {};
      if (above < target && (reached >= target || top - i == 0)) {
        found_ = prefix | static_cast<Key>(top - i) << shift;
        missing_ = reached > target ? target - above : 0;
      }
      above = reached;
    }
  }

  OUTRIDER_DEVICE Key take_found() const {
    const Key found = found_;
    sync_block();
    return found;
  }

  using Weighted = Packet<Key, 2>;  // a key and its weight

  Weighted few_[kFew];
  Bin bins_[kBins];
  Key found_;
  Weight64 missing_;
};

}  // namespace outrider::cuda
