#include "grammar/match/masks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "grammar/match/list_rule.h"
#include "grammar/match/token_rule.h"

namespace outrider::grammar {
namespace {

void allow(Mask mask, std::span<const Token> tokens) {
  for (const Token token : tokens) mask[token / 32] |= 1U << token % 32;
}

void forbid(Mask mask, std::span<const Token> tokens) {
  for (const Token token : tokens) mask[token / 32] &= ~(1U << token % 32);
}

// Numbers the cursors of one walk from 0, and keeps their steps. There are usually few.
class Cursors {
 public:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  Cursors(const TextRule& rule, TextRule::Cursor first) : rule_(rule) { number_of(first); }

  std::uint32_t next(std::uint32_t from, std::uint8_t byte) {
    if (const auto known = steps_.find(paired(from, byte))) return *known;
    TextRule::Cursor cursor = cursors_[from].at;
    return steps_.keep(paired(from, byte), rule_.advance(cursor, byte) ? number_of(cursor) : kNone);
  }

  bool can_end(std::uint32_t cursor) const { return can_end_[cursor]; }

 private:
  std::uint32_t number_of(const TextRule::Cursor& cursor) {
    const std::uint32_t number = cursors_.add({&rule_, cursor});
    if (number == can_end_.size()) can_end_.push_back(rule_.can_end(cursor));
    return number;
  }

  const TextRule& rule_;
  Interner<Frame> cursors_;
  std::vector<std::uint8_t> can_end_;
  Memo steps_;
};

}  // namespace

// Inside a text nearly every token fits, and which ones is known from earlier masks. So the machine
// walks only the parts of the trie where something else can happen: where a text ends, where a
// thread outside any text goes on, and where an earlier item of a distinct list may recur.
class Masks::Filling {
 public:
  Filling(const Masks& masks, Machine& machine, std::uint64_t grammar, Mask mask)
      : masks_(masks),
        trie_(masks.trie_),
        machine_(machine),
        grammar_(grammar),
        mask_(mask),
        path_(trie_.longest() + 1) {}

  std::size_t fill(State state) {
    std::ranges::fill(mask_, 0);
    sort_threads(state);
    walk(0, trie_.size(), {state, texts_.empty() ? kEverywhere : machine_.state_of(guides_)});
    for (const auto& text : texts_) {
      for (const std::uint32_t exit : text->exits) {
        const std::string_view before = trie_.bytes_before(exit);
        steps_ += before.size();
        walk(exit, trie_[exit].end, {machine_.next(state, before), kEverywhere});
      }
    }
    for (const TokenRule* rule : token_rules_) {
      steps_ += trie_.all_tokens().size();
      for (const Token token : trie_.all_tokens()) {
        if (rule->takes(token)) allow(mask_, {&token, 1});
      }
    }
    return steps_;
  }

 private:
  static constexpr State kEverywhere = UINT32_MAX;

  struct Place {
    State state;
    State guide;  // the walk goes on only while this lives
  };

  void sort_threads(State state) {
    for (const ThreadId thread : machine_.threads(state)) {
      const Frame frame = machine_.frame(thread);
      if (const auto* text = dynamic_cast<const TextRule*>(frame.rule); text && text->is_long()) {
        const auto [known, is_new] =
            texts_.insert(masks_.text_mask(*text, frame.at, grammar_, mask_.size()));
        for (std::size_t i = 0; is_new && i < mask_.size(); ++i) mask_[i] |= (*known)->inside[i];
      } else if (dynamic_cast<const DistinctRule*>(frame.rule)) {
        sort_threads(DistinctRule::head(frame));
        std::ranges::copy(machine_.threads(DistinctRule::excluded(frame)),
                          std::back_inserter(guides_));
      } else if (const auto* token = dynamic_cast<const TokenRule*>(frame.rule)) {
        token_rules_.insert(token);
      } else {
        guides_.push_back(thread);
      }
    }
  }

  // Decides the tokens that it comes to, among the nodes from `node` to `end`.
  void walk(std::uint32_t node, std::uint32_t end, Place start) {
    path_[trie_[node].depth] = start;
    for (; node < end; ++steps_) {
      const TokenTrie::Node& here = trie_[node];
      auto [state, guide] = path_[here.depth];
      if (guide != kEverywhere) guide = machine_.next(guide, here.byte);
      if (guide != kDead) state = machine_.next(state, here.byte);
      if (guide == kDead || state == kDead) {
        if (guide != kDead && !texts_.empty()) forbid(mask_, trie_.tokens_from(node));
        node = here.end;
        continue;
      }
      // A guide from inside a distinct item does not know what follows the item.
      if (guide != kEverywhere && machine_.accepts(guide)) guide = kEverywhere;
      path_[here.depth + 1] = {state, guide};
      allow(mask_, trie_.tokens_at(node++));
    }
  }

  const Masks& masks_;
  const TokenTrie& trie_;
  Machine& machine_;
  std::uint64_t grammar_;
  Mask mask_;
  std::vector<Place> path_;  // by depth
  std::set<std::shared_ptr<const TextMask>> texts_;
  std::set<const TokenRule*> token_rules_;
  std::vector<ThreadId> guides_;
  std::size_t steps_ = 0;
};

std::size_t Masks::fill(Machine& machine, State state, std::uint64_t grammar, Mask mask) const {
  return Filling(*this, machine, grammar, mask).fill(state);
}

std::shared_ptr<const Masks::TextMask> Masks::text_mask(const TextRule& rule,
                                                        TextRule::Cursor cursor,
                                                        std::uint64_t grammar,
                                                        std::size_t words) const {
  cursor = rule.typical(cursor, trie_.longest());
  const std::uint64_t parts[] = {paired(cursor[0], cursor[1]), paired(cursor[2], cursor[3]),
                                 reinterpret_cast<std::uintptr_t>(&rule), grammar};
  std::string key(reinterpret_cast<const char*>(parts), sizeof(parts));
  if (const auto known = text_masks_.find(key)) return *known;

  struct Place {
    std::uint32_t cursor;
    bool could_end;  // after some byte on the way here
  };
  const auto mask = std::make_shared<TextMask>(TextMask{std::vector<std::uint32_t>(words)});
  Cursors cursors(rule, cursor);
  std::vector<Place> path(trie_.longest() + 1);
  for (std::uint32_t node = 0; node < trie_.size();) {
    const TokenTrie::Node& here = trie_[node];
    const Place before = path[here.depth];
    if (const std::uint32_t next = cursors.next(before.cursor, here.byte); next != Cursors::kNone) {
      path[here.depth + 1] = {next, before.could_end || cursors.can_end(next)};
      allow(mask->inside, trie_.tokens_at(node++));
    } else {
      if (before.could_end) mask->exits.push_back(node);
      node = here.end;
    }
  }
  text_masks_.remember(std::move(key), mask, (words + mask->exits.size()) * sizeof(std::uint32_t));
  return mask;
}

}  // namespace outrider::grammar
