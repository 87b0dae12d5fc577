#pragma once

#include <cstddef>

namespace outrider::emulator {

// A fiber that is not running: the stack pointer under which its registers are saved.
using Fiber = void*;

// `start` must never return. The stack's top is aligned to 16 bytes.
Fiber make_fiber(std::byte* stack_top, void (*start)());

// Saves the caller in `from` and continues `to`. swapcontext would make two system calls.
extern "C" void outrider_switch_fiber(Fiber* from, Fiber to);

}  // namespace outrider::emulator
