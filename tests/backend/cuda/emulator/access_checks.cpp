// Clang calls these functions before each load and store in the kernels' files. AddressSanitizer
// checks bounds; they check that the memory is of a kind that a kernel may touch.

#include "backend/cuda/emulator/processor.h"

extern "C" const char __executable_start[], edata[];  // the program's constants lie between

namespace {

using outrider::emulator::fault;
using outrider::emulator::is_in_kernel;
using outrider::emulator::running;

inline void check_load(const void* at) {
  if (!is_in_kernel || running.on_chip.holds(at) || running.global.holds(at)) return;
  if (at < __executable_start || at >= edata) fault("a load from the host's memory");
}

inline void check_store(const void* at) {
  if (!is_in_kernel || running.on_chip.holds(at)) return;
  if (!running.global.holds(at)) fault("a store to the host's memory");
  if (!running.thread->has_waited) fault("a store before wait_for_earlier_kernels()");
}

}  // namespace

#define OUTRIDER_CHECK_ACCESSES_OF(bytes)                                         \
  extern "C" void __sanitizer_cov_load##bytes(const void* at) { check_load(at); } \
  extern "C" void __sanitizer_cov_store##bytes(const void* at) { check_store(at); }

OUTRIDER_CHECK_ACCESSES_OF(1)
OUTRIDER_CHECK_ACCESSES_OF(2)
OUTRIDER_CHECK_ACCESSES_OF(4)
OUTRIDER_CHECK_ACCESSES_OF(8)
OUTRIDER_CHECK_ACCESSES_OF(16)

// Fake stacks know nothing of fibers. The other two settings make allocation cheaper.
extern "C" const char* __asan_default_options() {
  return "detect_stack_use_after_return=0:malloc_context_size=6:quarantine_size_mb=64";
}
