#include "backend/modelled/modelled_sets.h"

OUTRIDER_DECLARE_KERNEL_SET(modelled_avx512)
OUTRIDER_DECLARE_KERNEL_SET(modelled_avx512vnni)
OUTRIDER_DECLARE_KERNEL_SET(modelled_avx512bf16)
OUTRIDER_DECLARE_KERNEL_SET(modelled_amx)

namespace outrider::testing {

std::vector<cpu::KernelSet> modelled_kernel_sets() {
#if defined(__x86_64__)
  const auto set = [](std::string_view name, const cpu::IntegerKernels& integers,
                      const cpu::Product* bf16) -> cpu::KernelSet {
    return {name,
            true,
            cpu::modelled_avx512::make_backend,
            {&cpu::modelled_avx512::kFloatKernels, &integers, bf16}};
  };
  const cpu::IntegerKernels& vnni = cpu::modelled_avx512vnni::kIntegerKernels;
  return {set("modelled_avx512", cpu::modelled_avx512::kIntegerKernels, nullptr),
          set("modelled_avx512bf16", vnni, &cpu::modelled_avx512bf16::kBf16Product),
          set("modelled_amx", vnni, &cpu::modelled_amx::kBf16Product)};
#else
  return {};
#endif
}

}  // namespace outrider::testing
