#pragma once

#include <array>
#include <cstdint>

namespace outrider::grammar {

class Closure;
class Machine;
class Rule;

// Names a text that a Machine keeps. 0 is the empty one.
using TextId = std::uint32_t;

// A place inside a rule. Every rule starts at zeros.
struct Frame {
  const Rule* rule = nullptr;
  std::array<std::uint32_t, 4> at{};
  TextId written = 0;  // what the rule that it last called handed back, if that hands back text

  bool operator==(const Frame&) const = default;
};

// A part of a grammar over bytes. It is immutable, so any threads may share it. From each frame
// that a rule lets an output reach, there is a way to its end.
class Rule {
 public:
  virtual ~Rule() = default;

  // Tells `closure` all that can happen at `frame` before another byte is read.
  virtual void expand(const Frame& frame, Closure& closure) const = 0;

  // Moves a frame that waits past `byte`, or says that it cannot.
  virtual bool read(Frame& /*frame*/, std::uint8_t /*byte*/, Machine& /*machine*/) const {
    return false;
  }
};

}  // namespace outrider::grammar
