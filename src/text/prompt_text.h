#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/function_ref.h"

namespace outrider {

// Text that knows which of its bytes are markup: written by the chat template, not by a client.
// Only markup can spell a control token. Text is plain unless it is declared markup, so code that
// loses track of the difference can never turn a client's words into a control token.
class PromptText {
 public:
  PromptText() = default;
  explicit PromptText(std::string plain) : bytes_(std::move(plain)) {}
  static PromptText markup(std::string_view text);

  const std::string& str() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  std::size_t held_bytes() const { return bytes_.capacity() + marks_.capacity(); }

  // Each `piece` below is a view into the str() of the text that it is taken from.
  bool is_markup(std::string_view piece) const;
  PromptText part(std::string_view piece) const;
  PromptText& append(const PromptText& source, std::string_view piece);

  PromptText& append(const PromptText& source) { return append(source, source.bytes_); }
  PromptText& append_plain(std::string_view text);
  PromptText& append_markup(std::string_view text);

  // With `change` applied to each run of markup and each run of plain text, in order.
  PromptText mapped(FunctionRef<std::string(std::string_view)> change) const;

 private:
  std::string_view marks_of(std::string_view piece) const;

  std::string bytes_;
  std::string marks_;  // one for each byte, not zero for markup. Bytes past its end are plain
};

}  // namespace outrider
