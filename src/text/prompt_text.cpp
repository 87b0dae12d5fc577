#include "text/prompt_text.h"

#include <algorithm>

#include "base/error.h"

namespace outrider {
namespace {

constexpr char kPlain = 0;
constexpr char kMarkup = 1;

}  // namespace

PromptText PromptText::markup(std::string_view text) {
  PromptText result;
  result.append_markup(text);
  return result;
}

std::string_view PromptText::marks_of(std::string_view piece) const {
  if (piece.empty()) return {};
  const std::size_t start = piece.data() - bytes_.data();
  OUTRIDER_ASSERT(start < size() && piece.size() <= size() - start);
  return std::string_view(marks_).substr(std::min(start, marks_.size()), piece.size());
}

bool PromptText::is_markup(std::string_view piece) const {
  const std::string_view marks = marks_of(piece);
  return marks.size() == piece.size() && marks.find(kPlain) == marks.npos;
}

PromptText PromptText::part(std::string_view piece) const {
  PromptText result;
  result.append(*this, piece);
  return result;
}

PromptText& PromptText::append(const PromptText& source, std::string_view piece) {
  OUTRIDER_ASSERT(&source != this);
  if (const std::string_view marks = source.marks_of(piece); !marks.empty()) {
    marks_.resize(size(), kPlain);
    marks_ += marks;
  }
  return append_plain(piece);
}

PromptText& PromptText::append_plain(std::string_view text) {
  bytes_ += text;
  return *this;
}

PromptText& PromptText::append_markup(std::string_view text) {
  marks_.resize(size(), kPlain);
  marks_.append(text.size(), kMarkup);
  return append_plain(text);
}

PromptText PromptText::mapped(FunctionRef<std::string(std::string_view)> change) const {
  PromptText result;
  for (std::size_t start = 0; start < size();) {
    const bool in_markup = start < marks_.size() && marks_[start] == kMarkup;
    const std::size_t end = in_markup ? std::min(marks_.find(kPlain, start), marks_.size())
                                      : std::min(marks_.find(kMarkup, start), size());
    const std::string changed = change(std::string_view(bytes_).substr(start, end - start));
    in_markup ? result.append_markup(changed) : result.append_plain(changed);
    start = end;
  }
  return result;
}

}  // namespace outrider
