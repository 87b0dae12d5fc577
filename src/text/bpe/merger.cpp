#include "text/bpe/merger.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"

namespace outrider::bpe {
namespace {

std::uint64_t pack(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

}  // namespace

ByteTokens byte_tokens_of(const Vocabulary& vocabulary) {
  ByteTokens tokens;
  for (std::size_t value = 0; value < tokens.size(); ++value) {
    const auto byte = static_cast<char>(value);
    tokens[value] = vocabulary.find_ordinary({&byte, 1});
  }
  return tokens;
}

void Merger::append_tokens(std::string_view piece, const ByteTokens& byte_tokens, Rule rule,
                           std::vector<Token>& tokens) {
  if (piece.size() > kMaxPieceBytes) {
    fail("the text has a word or a run of spaces longer than {} MiB; shorten it",
         kMaxPieceBytes >> 20);
  }
  symbols_.clear();
  for (std::uint32_t at = 0; at < piece.size(); ++at) {
    const auto index = static_cast<std::int32_t>(symbols_.size());
    if (const auto token = byte_tokens[static_cast<unsigned char>(piece[at])]) {
      symbols_.push_back({*token, at, at + 1, index - 1, index + 1});
    }
  }
  if (symbols_.empty()) return;
  symbols_.back().next = kNone;

  const auto consider = [&](std::int32_t index) {
    Symbol& left = symbols_[index];
    left.with_next.reset();
    if (left.next == kNone) return;
    const Symbol& right = symbols_[left.next];
    left.with_next =
        rule(left.token, right.token, piece.substr(left.begin, right.end - left.begin));
    if (!left.with_next) return;
    queue_.push_back(pack(left.with_next->rank, index));
    std::push_heap(queue_.begin(), queue_.end(), std::greater());
  };
  for (std::int32_t index = 0; index < symbols_.size(); ++index) consider(index);

  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater());
    const std::uint64_t entry = queue_.back();
    queue_.pop_back();
    const auto index = static_cast<std::int32_t>(entry);
    Symbol& left = symbols_[index];
    if (!left.with_next || pack(left.with_next->rank, index) != entry) continue;
    Symbol& right = symbols_[left.next];
    right.with_next.reset();
    left.token = left.with_next->result;
    left.end = right.end;
    left.next = right.next;
    if (left.next != kNone) symbols_[left.next].previous = index;
    consider(index);
    if (left.previous != kNone) consider(left.previous);
  }
  for (std::int32_t index = 0; index != kNone; index = symbols_[index].next) {
    tokens.push_back(symbols_[index].token);
  }
}

MergeTable::MergeTable(std::size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {}

void MergeTable::insert(Token left, Token right, Merge merge) {
  slots_[slot_of(left, right)] = {left, right, merge};
}

std::optional<Merge> MergeTable::find(Token left, Token right) const {
  const Slot& slot = slots_[slot_of(left, right)];
  return slot.left < 0 ? std::nullopt : std::optional(slot.merge);
}

// The slot that holds the pair, or the empty one where it belongs.
std::size_t MergeTable::slot_of(Token left, Token right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  for (std::size_t at = pack(left, right) * kGoldenRatio >> 32;; ++at) {
    at &= slots_.size() - 1;
    const Slot& slot = slots_[at];
    if (slot.left < 0 || (slot.left == left && slot.right == right)) return at;
  }
}

}  // namespace outrider::bpe
