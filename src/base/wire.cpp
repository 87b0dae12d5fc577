#include "base/wire.h"

#include "base/error.h"

namespace outrider {

void WireWriter::carry_bytes(void* data, std::size_t count) {
  bytes.append(static_cast<const char*>(data), count);
}

void WireReader::carry_bytes(void* data, std::size_t count) {
  if (count > rest_.size()) fail("a message from another rank is cut short");
  rest_.remove_prefix(rest_.copy(static_cast<char*>(data), count));
}

}  // namespace outrider
