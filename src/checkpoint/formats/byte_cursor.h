#pragma once

#include <cstdint>
#include <string_view>

#include "checkpoint/storage/fault.h"
#include "checkpoint/storage/file.h"

namespace outrider {

// Takes fields from the front of a binary record, and throws a Fault rather than pass its end.
class ByteCursor {
 public:
  // `what` names the record in messages.
  ByteCursor(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail<Fault>("damaged: its {} ends too soon", what_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(int bytes) { return little_endian(take(bytes)); }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace outrider
