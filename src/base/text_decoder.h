#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outrider {

// Turns a file's bytes into UTF-8 as they arrive. They are UTF-16 after its byte-order mark, which
// is how PowerShell saves, and otherwise pass unchanged.
class TextDecoder {
 public:
  // Appends to `text` what is complete. Empty `bytes` are the end of the file.
  void decode(std::string_view bytes, std::string& text);

 private:
  enum class Encoding : std::uint8_t { kUnknown, kUtf8, kLittleEndian, kBigEndian };

  char32_t unit_at(std::size_t offset) const;
  void decode_utf16(std::string& text);

  Encoding encoding_ = Encoding::kUnknown;
  std::string pending_;
};

}  // namespace outrider
