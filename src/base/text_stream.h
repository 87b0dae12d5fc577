#pragma once

#include <iconv.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace outrider {

// A file or pipe in UTF-8, UTF-16 or UTF-32, as UTF-8 text, a piece at a time. Every call throws an
// Error that names the file if it cannot be read.
class TextStream {
 public:
  TextStream();  // standard input
  explicit TextStream(const std::string& path);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  bool is_ready() const;  // whether read() would return without waiting for a writer

  // Appends the next piece, and returns false at the end. Bytes that do not decode leave a trace
  // that require_text() finds, so that one bad line need not spoil the others.
  bool read(std::string& text);

  // The rest, which must all be text. The Error for a fault names its line.
  std::string read_all(std::size_t max_bytes);

  const std::string& name() const { return name_; }

 private:
  void open_converter();
  std::string decode(bool is_end);

  std::string name_;
  int descriptor_;
  iconv_t converter_{};
  std::size_t unit_bytes_ = 0;  // 0 until the first read has opened the converter
  std::string bytes_;           // read, but not decoded yet
};

// Throws an Error that says what to do if a TextStream could not decode some of `text`.
void require_text(std::string_view text);

}  // namespace outrider
