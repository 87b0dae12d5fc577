#include "text/vocabulary.h"

#include <utility>

#include "base/error.h"

namespace outrider {

void Vocabulary::define(Token token, std::string_view bytes, TokenKind kind) {
  OUTRIDER_ASSERT(token >= 0 && token < kMaxVocabularySize);
  const Span span{static_cast<std::uint32_t>(arena_.size()),
                  static_cast<std::uint32_t>(bytes.size())};
  arena_.append(bytes);
  if (token >= size()) entries_.resize(token + 1);
  entries_[token] = {span, kind};
  (kind == TokenKind::kOrdinary ? ordinary_ : markers_).insert(arena_, span, token);
}

std::string_view Vocabulary::bytes(Token token) const {
  if (token < 0 || token >= size()) return {};
  const Span span = entries_[token].span;
  return {arena_.data() + span.offset, span.length};
}

TokenKind Vocabulary::kind(Token token) const {
  return token < 0 || token >= size() ? TokenKind::kUnused : entries_[token].kind;
}

bool Vocabulary::is_control(Token token) const {
  if (kind(token) != TokenKind::kAdded) return kind(token) == TokenKind::kSpecial;
  const std::string_view text = bytes(token);
  const auto is_between = [&](std::string_view opener, std::string_view closer) {
    return text.starts_with(opener) && text.ends_with(closer);
  };
  return is_between("<", ">") || is_between("[", "]") || is_between("｜", "｜");
}

std::optional<Token> Vocabulary::find(std::string_view bytes) const {
  const auto marker = markers_.find(arena_, bytes);
  return marker ? marker : find_ordinary(bytes);
}

std::optional<Token> Vocabulary::find_ordinary(std::string_view bytes) const {
  return ordinary_.find(arena_, bytes);
}

void Vocabulary::Index::insert(std::string_view arena, Span span, Token token) {
  const auto place = [&](Slot slot) {
    slots_[slot_of(arena, arena.substr(slot.span.offset, slot.span.length))] = slot;
  };
  if (2 * ++used_ > slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.token >= 0) place(slot);
    }
  }
  place({span, token});
}

std::optional<Token> Vocabulary::Index::find(std::string_view arena, std::string_view bytes) const {
  const Token token = slots_[slot_of(arena, bytes)].token;
  return token < 0 ? std::nullopt : std::optional(token);
}

// The slot that holds `bytes`, or the empty one where they belong.
std::size_t Vocabulary::Index::slot_of(std::string_view arena, std::string_view bytes) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = std::hash<std::string_view>()(bytes) & mask;; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    if (slot.token < 0 || arena.substr(slot.span.offset, slot.span.length) == bytes) return at;
  }
}

}  // namespace outrider
