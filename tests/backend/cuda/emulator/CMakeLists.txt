# outrider_cuda_emulated: the CUDA back end's own sources over the emulator, under AddressSanitizer.
# It is made of objects, so in a program it takes the place of the library outrider_backend_cuda.
if(NOT OUTRIDER_CUDA_EMULATOR)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/src/backend/cuda/Sources.cmake)
file(GLOB emulator_sources CONFIGURE_DEPENDS *.cpp)

add_library(outrider_cuda_emulated OBJECT
  ${emulator_sources} ${cuda_host_sources} ${cuda_kernel_sources})
target_include_directories(outrider_cuda_emulated BEFORE PUBLIC include ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(outrider_cuda_emulated
  PUBLIC outrider_backend_reference PRIVATE outrider_warnings)
target_link_options(outrider_cuda_emulated PUBLIC -fsanitize=address,alignment,bounds)

# The emulator checks its own accesses, and is only slowed by the sanitizers.
set_source_files_properties(${emulator_sources} PROPERTIES
  COMPILE_OPTIONS "-O2;-g1;-fno-sanitize=all;-Wno-psabi")
set_source_files_properties(${cuda_host_sources} PROPERTIES
  COMPILE_OPTIONS "-O1;-g1;-fsanitize=address")
set_source_files_properties(${cuda_kernel_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${OUTRIDER_EMULATED_KERNEL_FLAGS}")
