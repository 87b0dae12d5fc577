include(KernelSets.cmake)

# Sets that differ only in their dot products share the other ops.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(vector_widths scalar avx2 avx512)
  set(kernel_sets ${vector_widths} avx512vnni avx512bf16 amx)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(vector_widths scalar neon)
  set(kernel_sets ${vector_widths} neon_dot neon_bf16)
else()
  set(vector_widths scalar)
  set(kernel_sets scalar)
endif()

# Sources in this folder and in weights/ are portable and compiled once.
file(GLOB sources CONFIGURE_DEPENDS *.cpp weights/*.cpp)
add_library(outrider_backend_cpu STATIC ${sources})
target_link_libraries(outrider_backend_cpu PUBLIC outrider_ops PRIVATE outrider_warnings)
target_compile_options(outrider_backend_cpu PRIVATE $<$<CONFIG:Release>:-O2>)

foreach(set IN LISTS vector_widths)
  outrider_add_kernels(outrider_backend_cpu ops ${set})
endforeach()
foreach(set IN LISTS kernel_sets)
  outrider_add_kernels(outrider_backend_cpu matmul ${set})
endforeach()
