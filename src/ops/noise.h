#pragma once

#include <cmath>
#include <cstdint>

#include "base/token.h"

namespace outrider {

// The SplitMix64 finaliser.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Standard Gumbel noise for every token at one output position of one request.
class GumbelNoise {
 public:
  constexpr GumbelNoise(std::uint64_t seed, int position)
      : stream_(scramble(scramble(seed + kGolden) + kGolden * (position + 1))) {}

  // The noise rises with these bits, so most tokens can be ruled out without a logarithm.
  constexpr std::uint32_t bits(Token token) const {
    return static_cast<std::uint32_t>(scramble(stream_ + kGolden * (token + 1)) >> 32);
  }

  static float from_bits(std::uint32_t bits) {
    return static_cast<float>(-std::log(-std::log((bits + 0.5) * 0x1p-32)));
  }

  float operator()(Token token) const { return from_bits(bits(token)); }

 private:
  static constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;
  std::uint64_t stream_;
};

}  // namespace outrider
