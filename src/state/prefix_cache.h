#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "state/sequence_state.h"

namespace outrider {

// Orders the uses of caches that share a budget. It only counts, so every rank evicts the same
// thing.
class UseClock {
 public:
  std::uint64_t tick() { return ++uses_; }

 private:
  std::uint64_t uses_ = 0;
};

// One model's state for prefixes that it has run, in a trie with a node for each full page.
//
// Where every cache keeps all its positions, any node can be resumed from. Windows and recurrent
// state exist only at resume points, of which there is a bounded number.
class PrefixCache {
 public:
  PrefixCache(const StateLayout& layout, StateMemory& memory, UseClock& clock, int max_points);
  ~PrefixCache();

  struct Match {
    std::vector<int> resumable;  // ascending lengths
    int shared = 0;              // tokens in the whole pages that some earlier sequence had too
  };
  Match match(const std::string& salt, std::span<const Token> tokens) const;

  // Gives an empty state the state after `tokens`, whose length match() has just offered.
  // False, with the state still empty, if memory is short.
  bool restore(const std::string& salt, std::span<const Token> tokens, SequenceState& state);

  // `tokens` start with the state's committed ones. Both share its full pages. save() adds a point
  // if the state stands at the end of a page; retire() adds one wherever it stands, and clears it.
  void save(const std::string& salt, std::span<const Token> tokens, const SequenceState& state);
  void retire(const std::string& salt, std::span<const Token> tokens, SequenceState& state);

  std::optional<std::uint64_t> oldest_use() const;  // by its clock
  void evict_oldest();
  void clear();

 private:
  struct Node;
  struct Point;
  using PageTokens = std::array<Token, kPageTokens>;

  std::vector<Node*> find_path(const std::string& salt, std::span<const Token> tokens) const;
  Node& insert(const std::string& salt, std::span<const Token> tokens, const SequenceState& state);
  void add_point(Node& node, std::span<const Token> tail, const SequenceState& state,
                 Buffer recurrent);
  Point* find_point(const Node& node, std::span<const Token> tail) const;
  void drop_point(Point& point);
  void drop_leaf(Node& node);
  void prune(Node* node);
  void touch(Node* node);

  const StateLayout& layout_;
  StateMemory& memory_;
  UseClock& clock_;
  std::size_t max_points_;
  std::map<std::string, Node*> roots_;
  // Most recently used first. A node is always ahead of its descendants, so the last is a leaf.
  std::list<Node> nodes_;
  std::list<Point> points_;
};

}  // namespace outrider
