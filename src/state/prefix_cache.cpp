#include "state/prefix_cache.h"

#include <algorithm>

namespace outrider {

struct PrefixCache::Node {
  Node* parent = nullptr;  // null for the root of a salt, which has no page
  std::string salt;        // of a root
  PageTokens tokens{};
  std::vector<Buffer> pages;  // by group; null for a window's
  std::map<PageTokens, Node*> children;
  std::vector<Point*> points;
  std::uint64_t used = 0;
  std::list<Node>::iterator place;
};

// What its node's path lacks of the state after that path and `tail`.
struct PrefixCache::Point {
  Node* node;
  std::vector<Token> tail;                 // less than a page
  std::vector<std::vector<Buffer>> pages;  // by group: the last ones, up to the tail's
  Buffer recurrent;
  std::list<Point>::iterator place;
};

namespace {

std::array<Token, kPageTokens> page_of(std::span<const Token> tokens, std::size_t page) {
  std::array<Token, kPageTokens> result;
  std::ranges::copy(tokens.subspan(page * kPageTokens, kPageTokens), result.begin());
  return result;
}

std::span<const Token> tail_of(std::span<const Token> tokens) {
  return tokens.last(tokens.size() % kPageTokens);
}

// Points may take a quarter of the memory, however large one is.
std::size_t affordable_points(const StateLayout& layout, const StateMemory& memory) {
  std::size_t bytes = layout.recurrent_bytes() + 1;
  for (const PageGroup& group : layout.groups()) {
    bytes += group.page_bytes * (pages_for(group.window) + 1);
  }
  return std::max<std::size_t>(memory.budget() / 4 / bytes, 3);
}

}  // namespace

PrefixCache::PrefixCache(const StateLayout& layout, StateMemory& memory, UseClock& clock,
                         int max_points)
    : layout_(layout),
      memory_(memory),
      clock_(clock),
      max_points_(std::min<std::size_t>(max_points, affordable_points(layout, memory))) {}

PrefixCache::~PrefixCache() = default;

std::vector<PrefixCache::Node*> PrefixCache::find_path(const std::string& salt,
                                                       std::span<const Token> tokens) const {
  const auto root = roots_.find(salt);
  if (root == roots_.end()) return {};
  std::vector<Node*> path{root->second};
  for (std::size_t page = 0; page < tokens.size() / kPageTokens; ++page) {
    const auto child = path.back()->children.find(page_of(tokens, page));
    if (child == path.back()->children.end()) break;
    path.push_back(child->second);
  }
  return path;
}

PrefixCache::Match PrefixCache::match(const std::string& salt,
                                      std::span<const Token> tokens) const {
  Match match;
  const std::vector<Node*> path = find_path(salt, tokens);
  for (int depth = 0; depth < std::ssize(path); ++depth) {
    match.shared = depth * kPageTokens;
    if (depth > 0 && !layout_.needs_resume_points()) match.resumable.push_back(match.shared);
    const auto rest = tokens.subspan(match.shared);
    for (const Point* point : path[depth]->points) {
      const std::size_t count = point->tail.size();
      if (count <= rest.size() && std::ranges::equal(point->tail, rest.first(count))) {
        match.resumable.push_back(match.shared + static_cast<int>(count));
      }
    }
  }
  std::ranges::sort(match.resumable);
  return match;
}

PrefixCache::Point* PrefixCache::find_point(const Node& node, std::span<const Token> tail) const {
  const auto found = std::ranges::find_if(
      node.points, [&](const Point* point) { return std::ranges::equal(point->tail, tail); });
  return found == node.points.end() ? nullptr : *found;
}

bool PrefixCache::restore(const std::string& salt, std::span<const Token> tokens,
                          SequenceState& state) {
  const std::vector<Node*> path = find_path(salt, tokens);
  // Restoring another model's state may have evicted this one since it was matched.
  if (path.size() != tokens.size() / kPageTokens + 1) return false;
  Point* point = find_point(*path.back(), tail_of(tokens));
  if (point == nullptr && (layout_.needs_resume_points() || !tail_of(tokens).empty())) return false;
  touch(path.back());
  if (point != nullptr) points_.splice(points_.begin(), points_, point->place);

  state.length_ = static_cast<int>(tokens.size());
  state.page_count_ = pages_for(state.length_);
  for (std::size_t group = 0; group < state.pages_.size(); ++group) {
    std::vector<Buffer>& pages = state.pages_[group];
    for (std::size_t depth = 1; depth < path.size(); ++depth) {
      pages.push_back(path[depth]->pages[group]);
    }
    pages.resize(state.page_count_);
    if (point != nullptr) std::ranges::copy_backward(point->pages[group], pages.end());
  }
  if (point != nullptr) state.recurrent_ = point->recurrent;

  // What the sequence will write to must be its own. Taking memory may evict the point.
  const auto make_private = [&](Buffer& block, std::size_t bytes) {
    Buffer copy = memory_.take(bytes);
    if (!copy) return block.use_count() == 1;
    memory_.backend().copy(copy.get(), block.get(), bytes);
    block = std::move(copy);
    return true;
  };
  bool complete = !state.recurrent_ || make_private(state.recurrent_, layout_.recurrent_bytes());
  for (std::size_t group = 0; group < state.pages_.size() && !tail_of(tokens).empty(); ++group) {
    complete =
        complete && make_private(state.pages_[group].back(), layout_.groups()[group].page_bytes);
  }
  if (!complete) state.clear();
  return complete;
}

PrefixCache::Node& PrefixCache::insert(const std::string& salt, std::span<const Token> tokens,
                                       const SequenceState& state) {
  const auto new_node = [&](Node* parent) {
    Node& node = nodes_.emplace_front();
    node.parent = parent;
    node.place = nodes_.begin();
    return &node;
  };
  std::vector<Node*> path = find_path(salt, tokens);
  if (path.empty()) {
    path.push_back(roots_[salt] = new_node(nullptr));
    path.back()->salt = salt;
  }
  Node* node = path.back();
  for (std::size_t page = path.size() - 1; page < tokens.size() / kPageTokens; ++page) {
    node = new_node(node);
    node->tokens = page_of(tokens, page);
    node->parent->children[node->tokens] = node;
    for (std::size_t group = 0; group < state.pages_.size(); ++group) {
      const bool windowed = layout_.groups()[group].window > 0;
      node->pages.push_back(windowed ? nullptr : state.pages_[group][page]);
    }
  }
  touch(node);
  return *node;
}

void PrefixCache::add_point(Node& node, std::span<const Token> tail, const SequenceState& state,
                            Buffer recurrent) {
  if (tail.empty() && !layout_.needs_resume_points()) return;
  if (Point* known = find_point(node, tail)) {
    points_.splice(points_.begin(), points_, known->place);
    return;
  }
  Point& point = points_.emplace_front(Point{&node, {tail.begin(), tail.end()}});
  point.recurrent = std::move(recurrent);
  point.place = points_.begin();
  node.points.push_back(&point);
  const int end = pages_for(state.length_);
  for (std::size_t group = 0; group < state.pages_.size(); ++group) {
    const int window = layout_.groups()[group].window;
    const int first = std::max(state.length_ - window, 0) / kPageTokens;
    point.pages.emplace_back(state.pages_[group].begin() + first,
                             state.pages_[group].begin() + end);
  }
  if (points_.size() > max_points_) {
    Node* holder = points_.back().node;
    drop_point(points_.back());
    prune(holder);
  }
}

void PrefixCache::save(const std::string& salt, std::span<const Token> tokens,
                       const SequenceState& state) {
  if (state.length_ < kPageTokens) return;
  tokens = tokens.first(state.length_);
  const bool at_page_end = tail_of(tokens).empty();
  if (layout_.needs_resume_points() && !at_page_end) return;
  Buffer recurrent;
  if (state.recurrent_) {
    recurrent = memory_.take(layout_.recurrent_bytes());
    if (!recurrent) return;
    memory_.backend().copy(recurrent.get(), state.recurrent_.get(), layout_.recurrent_bytes());
  }
  Node& node = insert(salt, tokens, state);
  if (at_page_end) add_point(node, {}, state, std::move(recurrent));
}

void PrefixCache::retire(const std::string& salt, std::span<const Token> tokens,
                         SequenceState& state) {
  if (state.length_ >= kPageTokens) {
    tokens = tokens.first(state.length_);
    add_point(insert(salt, tokens, state), tail_of(tokens), state, state.recurrent_);
  }
  state.clear();
}

void PrefixCache::touch(Node* node) {
  const std::uint64_t now = clock_.tick();
  for (; node != nullptr; node = node->parent) {
    node->used = now;
    nodes_.splice(nodes_.begin(), nodes_, node->place);
  }
}

void PrefixCache::drop_point(Point& point) {
  std::erase(point.node->points, &point);
  points_.erase(point.place);
}

void PrefixCache::drop_leaf(Node& node) {
  while (!node.points.empty()) drop_point(*node.points.back());
  if (node.parent != nullptr) {
    node.parent->children.erase(node.tokens);
  } else {
    roots_.erase(node.salt);
  }
  nodes_.erase(node.place);
}

// Drops a branch that no longer leads to anything that can be resumed from.
void PrefixCache::prune(Node* node) {
  while (node != nullptr && node->children.empty() && node->points.empty() &&
         (layout_.needs_resume_points() || node->parent == nullptr)) {
    Node* parent = node->parent;
    drop_leaf(*node);
    node = parent;
  }
}

std::optional<std::uint64_t> PrefixCache::oldest_use() const {
  return nodes_.empty() ? std::nullopt : std::optional(nodes_.back().used);
}

void PrefixCache::evict_oldest() {
  Node* parent = nodes_.back().parent;
  drop_leaf(nodes_.back());
  prune(parent);
}

void PrefixCache::clear() {
  roots_.clear();
  points_.clear();
  nodes_.clear();
}

}  // namespace outrider
