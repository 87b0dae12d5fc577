#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outrider {

// A value as a model writes one: JSON, or what Python prints, with any raw characters in its
// strings. It is respelt without building a tree, so a number keeps all its digits.
struct Literal {
  enum class State : std::uint8_t { kWhole, kUnfinished, kInvalid };

  struct Member {
    std::string key;
    std::string json;
    std::optional<std::string> text;  // if the value is a string
  };

  // All of `text` but outer blanks. Nesting past kMaxJsonDepth is invalid.
  static Literal read(std::string_view text);

  bool is_whole() const { return state == State::kWhole; }
  bool is_object() const { return is_whole() && json.starts_with('{'); }
  bool is_array() const { return is_whole() && json.starts_with('['); }

  // Null if there is no such member, or it is null.
  const Member* find(std::string_view key) const;

  State state = State::kInvalid;
  std::string json;             // strict, with ", " and ": "
  std::vector<Member> members;  // of the outermost object
};

}  // namespace outrider
