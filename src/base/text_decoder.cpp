#include "base/text_decoder.h"

#include "base/code_point.h"

namespace outrider {
namespace {

bool is_high_surrogate(char32_t unit) { return unit >> 10 == 0xd800 >> 10; }
bool is_low_surrogate(char32_t unit) { return unit >> 10 == 0xdc00 >> 10; }

}  // namespace

void TextDecoder::decode(std::string_view bytes, std::string& text) {
  pending_ += bytes;
  if (encoding_ == Encoding::kUnknown) {
    if (!bytes.empty() && (pending_ == "\xff" || pending_ == "\xfe")) return;
    encoding_ = pending_.starts_with("\xff\xfe")   ? Encoding::kLittleEndian
                : pending_.starts_with("\xfe\xff") ? Encoding::kBigEndian
                                                   : Encoding::kUtf8;
  }
  if (encoding_ == Encoding::kUtf8) {
    text += pending_;
    pending_.clear();
    return;
  }
  decode_utf16(text);
  if (bytes.empty() && !pending_.empty()) utf8::append(text, utf8::kReplacement);
}

char32_t TextDecoder::unit_at(std::size_t offset) const {
  const char32_t first = static_cast<unsigned char>(pending_[offset]);
  const char32_t second = static_cast<unsigned char>(pending_[offset + 1]);
  return encoding_ == Encoding::kBigEndian ? first << 8 | second : second << 8 | first;
}

void TextDecoder::decode_utf16(std::string& text) {
  std::size_t offset = 0;
  for (; offset + 2 <= pending_.size(); offset += 2) {
    char32_t code = unit_at(offset);
    if (is_high_surrogate(code) && offset + 4 > pending_.size()) break;
    if (is_high_surrogate(code) && is_low_surrogate(unit_at(offset + 2))) {
      offset += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(offset) & 0x3ff));
    }
    const bool alone = is_high_surrogate(code) || is_low_surrogate(code);
    utf8::append(text, alone ? utf8::kReplacement : code);
  }
  pending_.erase(0, offset);
}

}  // namespace outrider
