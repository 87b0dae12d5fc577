#include <cstddef>
#include <cstdint>

#include "base/log.h"
#include "fuzz/targets.h"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  outrider::log::to_standard_error(outrider::log::Level::kError);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  outrider::fuzzing::OUTRIDER_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
