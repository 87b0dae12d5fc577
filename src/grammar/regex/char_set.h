#pragma once

#include <compare>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace outrider::grammar {

constexpr char32_t kLastCode = 0x10FFFF;
constexpr char32_t kFirstHighSurrogate = 0xD800;
constexpr char32_t kFirstLowSurrogate = 0xDC00;
constexpr char32_t kLastSurrogate = 0xDFFF;

constexpr char32_t code_of_surrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - kFirstHighSurrogate) << 10) + (low - kFirstLowSurrogate);
}

struct CharRange {
  char32_t low;
  char32_t high;  // inclusive

  auto operator<=>(const CharRange&) const = default;
};

// A set of Unicode characters. It never holds a surrogate.
class CharSet {
 public:
  CharSet() = default;
  explicit CharSet(std::vector<CharRange> ranges);

  static CharSet of(char32_t low, char32_t high) { return CharSet({{low, high}}); }
  static CharSet everything() { return of(0, kLastCode); }
  // What `\p{name}` matches, if that is a property. It takes some 30 ms.
  static std::optional<CharSet> with_property(std::string_view name);
  // What `\d`, `\s` and `\w` match in Python and Rust, by that letter.
  static const CharSet& unicode_class(char letter);

  std::span<const CharRange> ranges() const { return ranges_; }
  bool contains(char32_t code) const;

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator~() const;
  bool operator<(const CharSet& other) const { return ranges_ < other.ranges_; }

 private:
  std::vector<CharRange> ranges_;  // ascending, with gaps between them
};

}  // namespace outrider::grammar
