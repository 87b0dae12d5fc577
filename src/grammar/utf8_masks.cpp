#include "grammar/utf8_masks.h"

#include <algorithm>

#include "text/tokenizer.h"

namespace outrider {
namespace {

using State = Utf8Masks::State;

enum : State { kWhole, kLacks1, kLacks2, kLacks3, kAfterE0, kAfterED, kAfterF0, kAfterF4, kBroken };

// The Unicode Standard, table 3-7.
State next(State state, unsigned char byte) {
  const auto within = [&](int low, int high, State then) -> State {
    return byte >= low && byte <= high ? then : State{kBroken};
  };
  switch (state) {
    case kWhole:
      if (byte < 0x80) return kWhole;
      if (byte < 0xE0) return within(0xC2, 0xDF, kLacks1);
      if (byte < 0xF0) return byte == 0xE0 ? kAfterE0 : byte == 0xED ? kAfterED : kLacks2;
      if (byte < 0xF4) return byte == 0xF0 ? kAfterF0 : kLacks3;
      return within(0xF4, 0xF4, kAfterF4);
    case kAfterE0:
      return within(0xA0, 0xBF, kLacks1);
    case kAfterED:
      return within(0x80, 0x9F, kLacks1);
    case kAfterF0:
      return within(0x90, 0xBF, kLacks2);
    case kAfterF4:
      return within(0x80, 0x8F, kLacks2);
    default:
      return within(0x80, 0xBF, state - 1);
  }
}

State walk(State state, std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size() && state != kBroken; ++i) state = next(state, bytes[i]);
  return state;
}

}  // namespace

Utf8Masks::Utf8Masks(const Tokenizer& tokenizer, int vocab_size) {
  static_assert(kBroken == kStates);
  masks_.fill(std::vector<std::uint32_t>((vocab_size + 31) / 32));
  for (Token token = 0; token < std::min(vocab_size, tokenizer.vocabulary_size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    for (State state = 0; state < kStates; ++state) {
      if (walk(state, bytes) != kBroken) masks_[state][token / 32] |= 1U << (token % 32);
    }
  }
}

State Utf8Masks::after(State state, std::string_view bytes) {
  const State reached = walk(state, bytes);
  return reached == kBroken ? State{kWhole} : reached;
}

void Utf8Masks::narrow(State state, std::span<std::uint32_t> mask) const {
  for (std::size_t i = 0; i < mask.size(); ++i) mask[i] &= masks_[state][i];
}

}  // namespace outrider
