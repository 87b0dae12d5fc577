#include "base/text_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/progress.h"

namespace outrider {
namespace {

static_assert(U_CHARSET_IS_UTF8, "a file with no mark is read with ICU's default converter");

constexpr std::size_t kPieceBytes = 1 << 16;
constexpr char kUndecodable = '\xff';  // which UTF-8 never holds
constexpr std::string_view kNotText =
    "the text is not UTF-8, but perhaps Latin-1, UTF-16 with no byte-order mark, or binary; save "
    "it as UTF-8";

// A NUL decodes, but no text has one.
std::size_t find_fault(std::string_view text) {
  return std::min(text.find(kUndecodable), text.find('\0'));
}

bool can_read(int descriptor, int milliseconds) {
  pollfd waiting{.fd = descriptor, .events = POLLIN};
  return poll(&waiting, 1, milliseconds) != 0;
}

}  // namespace

TextStream::TextStream() : name_("standard input"), descriptor_(STDIN_FILENO) {}

TextStream::TextStream(const std::string& path)
    : name_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("{}: cannot be read: {}", path, std::strerror(errno));
}

TextStream::~TextStream() {
  ucnv_close(converter_);
  if (descriptor_ != STDIN_FILENO) close(descriptor_);
}

bool TextStream::is_ready() const { return can_read(descriptor_, 0); }

bool TextStream::read(std::string& text) {
  std::array<char, kPieceBytes> piece;
  ssize_t count = 0;
  while ((count = ::read(descriptor_, piece.data(), piece.size())) < 0) {
    if (errno != EINTR && errno != EAGAIN)
      fail("{}: cannot be read: {}", name_, std::strerror(errno));
    can_read(descriptor_, /*milliseconds=*/-1);
  }
  const std::string_view bytes(piece.data(), count);
  decode(converter_ == nullptr ? open_converter(bytes) : bytes, count == 0, text);
  return count > 0;
}

// Returns what follows the mark.
std::string_view TextStream::open_converter(std::string_view start) {
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark = 0;
  converter_ = ucnv_open(ucnv_detectUnicodeSignature(
                             start.data(), static_cast<std::int32_t>(start.size()), &mark, &status),
                         &status);
  ucnv_setToUCallBack(converter_, UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status)) fail("{}: line 1: {}", name_, kNotText);
  return start.substr(mark);
}

void TextStream::decode(std::string_view bytes, bool is_end, std::string& text) {
  std::array<char16_t, 2 * kPieceBytes> units;
  const char* next = bytes.data();
  while (true) {
    UErrorCode status = U_ZERO_ERROR;
    char16_t* end = units.data();
    ucnv_toUnicode(converter_, &end, units.data() + units.size(), &next,
                   bytes.data() + bytes.size(), nullptr, is_end, &status);
    icu::UnicodeString(false, units.data(), static_cast<std::int32_t>(end - units.data()))
        .toUTF8String(text);
    if (U_SUCCESS(status)) return;
    text += kUndecodable;
  }
}

std::string TextStream::read_all(std::size_t max_bytes) {
  const auto check_size = [&](std::size_t bytes) {
    if (bytes > max_bytes) fail("{}: larger than the limit of {}", name_, format_bytes(max_bytes));
  };
  if (struct stat status{}; fstat(descriptor_, &status) == 0) check_size(status.st_size);
  std::string text;
  while (read(text)) check_size(text.size());  // a pipe has no size
  if (const std::size_t fault = find_fault(text); fault != std::string::npos) {
    fail("{}: line {}: {}", name_, 1 + std::count(text.data(), text.data() + fault, '\n'),
         kNotText);
  }
  return text;
}

void require_text(std::string_view text) {
  if (find_fault(text) != std::string_view::npos) fail("{}", kNotText);
}

}  // namespace outrider
