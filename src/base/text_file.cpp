#include "base/text_file.h"

#include "base/text_stream.h"

namespace outrider {

std::string read_text_file(const std::string& path) {
  return TextStream(path).read_all(kMaxTextFileBytes);
}

}  // namespace outrider
