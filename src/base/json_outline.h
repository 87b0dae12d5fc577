#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace outrider {

constexpr std::size_t kMaxJsonValues = 10'000'000;

// An object that keeps its order compares each new key with those before it. This allows four
// objects of the largest size.
constexpr std::size_t kMaxJsonKeyPairs = std::size_t{1} << 29;

constexpr std::string_view kNanWord = "NaN";
constexpr std::string_view kInfinityWord = "Infinity";

enum class KeyOrder : bool { kKept, kSorted };

// NaN, Infinity, -Infinity or an integer past 64 bits: what a strict parser refuses or rounds.
struct OddNumber {
  std::size_t at;
  std::size_t size;
  std::size_t nulls_before;  // in the whole text
};

// What one quick pass tells of a JSON text, which need not be valid.
struct JsonOutline {
  std::size_t values = 1;
  std::vector<OddNumber> odd_numbers;
};

// Throws an Error that names `origin` if the text is past a limit.
JsonOutline outline_json(std::string_view text, std::string_view origin, KeyOrder order);

}  // namespace outrider
