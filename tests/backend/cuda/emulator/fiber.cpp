#include "backend/cuda/emulator/fiber.h"

#include <algorithm>

#if defined(__x86_64__)
asm(R"(
  .text
  .globl outrider_switch_fiber
outrider_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
// Six registers, where to go, and a null return address for that function.
constexpr int kFrameWords = 8;
constexpr int kStartWord = 6;
#elif defined(__aarch64__)
asm(R"(
  .text
  .globl outrider_switch_fiber
outrider_switch_fiber:
  sub sp, sp, #160
  stp x29, x30, [sp]
  stp x19, x20, [sp, #16]; stp x21, x22, [sp, #32]; stp x23, x24, [sp, #48]
  stp x25, x26, [sp, #64]; stp x27, x28, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]
  stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x29, x30, [sp]
  ldp x19, x20, [sp, #16]; ldp x21, x22, [sp, #32]; ldp x23, x24, [sp, #48]
  ldp x25, x26, [sp, #64]; ldp x27, x28, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]
  ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
)");
constexpr int kFrameWords = 20;
constexpr int kStartWord = 1;
#endif

namespace outrider::emulator {

Fiber make_fiber(std::byte* stack_top, void (*start)()) {
  void** frame = reinterpret_cast<void**>(stack_top) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kStartWord] = reinterpret_cast<void*>(start);
  return frame;
}

}  // namespace outrider::emulator
