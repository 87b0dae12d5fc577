#include "grammar/match/text_rule.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "grammar/match/machine.h"

namespace outrider::grammar {
namespace {

// Of a cursor.
enum Word : std::uint8_t {
  kState,
  kLength,
  kPhase,
  kBits,  // of a character so far, above four that count what it lacks
};

enum Phase : std::uint8_t {
  kStart,  // between characters; in JSON, before the quote
  kInside,
  kClosed,
  kSkipping,  // the bytes of a character that has been counted
  kTwoBytes,
  kThreeBytes,
  kFourBytes,
  kEscape,
  kCode,          // after \u
  kLowBackslash,  // the bits are those of a high surrogate
  kLowLetter,
  kLowCode,
};

constexpr char32_t kFirstOfLength[] = {0, 0, 0x80, 0x800, 0x10000};

int hex_value(std::uint8_t byte) {
  if (byte >= '0' && byte <= '9') return byte - '0';
  return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f' ? (byte | 0x20) - 'a' + 10 : -1;
}

void set(TextRule::Cursor& cursor, int phase, std::uint32_t bits = 0, int lacking = 0) {
  cursor[kPhase] = phase;
  cursor[kBits] = bits << 4 | lacking;
}

std::uint32_t bits_of(const TextRule::Cursor& cursor) { return cursor[kBits] >> 4; }
int lacking_of(const TextRule::Cursor& cursor) { return static_cast<int>(cursor[kBits] & 15); }

}  // namespace

TextRule::TextRule(TextSet texts, Encoding encoding, Budget& budget)
    : texts_(std::move(texts)),
      lengths_(texts_, budget),
      encoding_(encoding),
      farthest_(std::ranges::max(texts_.dfa->distances())) {}

void TextRule::expand(const Frame& frame, Closure& closure) const {
  const bool is_over = encoding_ == Encoding::kJson
                           ? frame.at[kPhase] == kClosed
                           : frame.at[kPhase] <= kInside && !can_take_any(frame.at, 0, kLastCode);
  if (!is_over) closure.wait();
  if (can_end(frame.at)) closure.finish();
}

bool TextRule::can_end(const Cursor& cursor) const {
  if (encoding_ == Encoding::kJson) return cursor[kPhase] == kClosed;
  return cursor[kPhase] <= kInside && cursor[kLength] >= texts_.min &&
         texts_.dfa->accepts(cursor[kState]);
}

TextRule::Cursor TextRule::typical(Cursor cursor, std::uint32_t bytes) const {
  const bool has_room = std::uint64_t{cursor[kLength]} + bytes + farthest_ < texts_.max;
  if (has_room) cursor[kLength] = std::min(cursor[kLength], texts_.min);
  return cursor;
}

bool TextRule::advance(Cursor& cursor, std::uint8_t byte) const {
  const std::uint32_t phase = cursor[kPhase];
  if (phase == kStart && encoding_ == Encoding::kJson) {
    cursor[kPhase] = kInside;
    return byte == '"';
  }
  if (phase <= kInside) return start_character(cursor, byte);
  if (phase >= kEscape) return continue_escape(cursor, byte);
  if (phase == kClosed || (byte & 0xC0) != 0x80) return false;
  const int lacking = lacking_of(cursor) - 1;
  if (phase != kSkipping) {
    return continue_character(cursor, bits_of(cursor) << 6 | (byte & 0x3F), phase - kTwoBytes + 2,
                              lacking);
  }
  set(cursor, lacking > 0 ? kSkipping : kInside, 0, lacking);
  return true;
}

bool TextRule::start_character(Cursor& cursor, std::uint8_t byte) const {
  if (encoding_ == Encoding::kJson) {
    if (byte < 0x20) return false;
    if (byte == '"') {
      const bool is_match = cursor[kLength] >= texts_.min && texts_.dfa->accepts(cursor[kState]);
      cursor = {0, 0, kClosed};
      return is_match;
    }
    if (byte == '\\') {
      cursor[kPhase] = kEscape;
      return can_take_any(cursor, 0, kLastCode);
    }
  }
  if (byte < 0x80 || encoding_ == Encoding::kBytes) return take(cursor, byte);
  const int length = std::countl_one(byte);
  return length >= 2 && length <= 4 &&
         continue_character(cursor, byte & (0x7F >> length), length, length - 1);
}

bool TextRule::continue_character(Cursor& cursor, std::uint32_t bits, int length,
                                  int lacking) const {
  if (lacking == 0) return take(cursor, bits);
  const char32_t low = bits << 6 * lacking;
  const char32_t high = low + (1U << 6 * lacking) - 1;
  // If all the characters that it may become do the same, it need not be told from them.
  const std::span<const Dfa::Edge> edges = texts_.dfa->edges_from(cursor[kState], low);
  if (low >= kFirstOfLength[length] && !edges.empty() && edges[0].low <= low &&
      edges[0].high >= high) {
    if (!take(cursor, low)) return false;
    set(cursor, kSkipping, 0, lacking);
    return true;
  }
  set(cursor, kTwoBytes + length - 2, bits, lacking);
  return can_take_any(cursor, std::max(low, kFirstOfLength[length]), high);
}

bool TextRule::continue_escape(Cursor& cursor, std::uint8_t byte) const {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  switch (cursor[kPhase]) {
    case kEscape:
      if (const std::size_t at = kLetters.find(static_cast<char>(byte)); at != kLetters.npos) {
        return take(cursor, kMeanings[at]);
      }
      set(cursor, kCode, 0, 4);
      return byte == 'u';
    case kLowBackslash:
      cursor[kPhase] = kLowLetter;
      return byte == '\\';
    case kLowLetter:
      set(cursor, kLowCode, bits_of(cursor), 4);
      return byte == 'u';
    default:
      return hex_value(byte) >= 0 && continue_code(cursor, byte);
  }
}

// In kLowCode, the ten bits of the high surrogate stand above the digits.
bool TextRule::continue_code(Cursor& cursor, std::uint8_t byte) const {
  const int lacking = lacking_of(cursor) - 1;
  const std::uint32_t bits = bits_of(cursor) << 4 | hex_value(byte);
  const std::uint32_t all = bits << 4 * lacking;
  const char32_t low = all & 0xFFFF;
  const char32_t high = low + (1U << 4 * lacking) - 1;
  if (cursor[kPhase] == kLowCode) {
    if (high < kFirstLowSurrogate || low > kLastSurrogate) return false;
    const char32_t lead = kFirstHighSurrogate + (all >> 16);
    if (lacking == 0) return take(cursor, code_of_surrogates(lead, low));
    set(cursor, kLowCode, bits, lacking);
    return can_take_any(cursor, code_of_surrogates(lead, std::max(low, kFirstLowSurrogate)),
                        code_of_surrogates(lead, std::min(high, kLastSurrogate)));
  }
  const bool starts_pair =
      high >= kFirstHighSurrogate && low < kFirstLowSurrogate &&
      can_take_any(
          cursor, code_of_surrogates(std::max(low, kFirstHighSurrogate), kFirstLowSurrogate),
          code_of_surrogates(std::min<char32_t>(high, kFirstLowSurrogate - 1), kLastSurrogate));
  if (lacking > 0) {
    set(cursor, kCode, bits, lacking);
    return starts_pair || can_take_any(cursor, low, high);
  }
  if (!starts_pair) return take(cursor, low);
  set(cursor, kLowBackslash, low - kFirstHighSurrogate);
  return true;
}

bool TextRule::take(Cursor& cursor, char32_t code) const {
  const std::uint32_t state = texts_.dfa->next(cursor[kState], code);
  const std::uint32_t length = cursor[kLength] + 1;
  if (state == Dfa::kNone || !lengths_.can_finish(state, length)) return false;
  cursor = {state, texts_.max == kUnbounded ? std::min(length, texts_.min) : length, kInside};
  return true;
}

bool TextRule::can_take_any(const Cursor& cursor, char32_t low, char32_t high) const {
  if (low > high) return false;
  for (const Dfa::Edge& edge : texts_.dfa->edges_from(cursor[kState], low)) {
    if (edge.low > high) break;
    if (lengths_.can_finish(edge.to, cursor[kLength] + 1)) return true;
  }
  return false;
}

}  // namespace outrider::grammar
