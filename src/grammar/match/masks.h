#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "grammar/match/machine.h"
#include "grammar/match/text_rule.h"
#include "grammar/match/token_trie.h"
#include "grammar/recently_used.h"

namespace outrider::grammar {

// A bit for each token.
using Mask = std::span<std::uint32_t>;

// Finds the tokens that a state allows, for one vocabulary. Any thread may use it.
class Masks {
 public:
  explicit Masks(std::vector<std::string> spellings) : trie_(std::move(spellings)) {}

  const TokenTrie& trie() const { return trie_; }

  // `grammar` is a number that no other set of rules has had. Returns how many steps it took.
  std::size_t fill(Machine& machine, State state, std::uint64_t grammar, Mask mask) const;

 private:
  class Filling;

  // What holds at a place in a text, whatever surrounds the text.
  struct TextMask {
    std::vector<std::uint32_t> inside;  // the tokens that fit into it
    std::vector<std::uint32_t> exits;   // the nodes that do not, though it could end above them
  };

  static constexpr std::size_t kMaxTextMasks = 1024;
  static constexpr std::size_t kMaxTextMaskBytes = 32 << 20;

  std::shared_ptr<const TextMask> text_mask(const TextRule& rule, TextRule::Cursor cursor,
                                            std::uint64_t grammar, std::size_t words) const;

  TokenTrie trie_;
  mutable RecentlyUsed<std::shared_ptr<const TextMask>> text_masks_{kMaxTextMasks,
                                                                    kMaxTextMaskBytes};
};

}  // namespace outrider::grammar
