# The op suite of tests/backend, on the CUDA back end.
#
#   cmake --preset release -DOUTRIDER_CUDA_EMULATOR=ON
#   ninja -C build/release cuda_emulated_test
#   build/release/tests/backend/cuda/cuda_emulated_test --gtest_filter='RowOps.Norm*'
#
# That needs no toolkit; emulator/emulator.h lists its settings. Every .cu and .cpp file under
# src/backend/cuda is found by itself. To compile for GPUs, which also checks for spills:
#
#   OUTRIDER_CUDA_FORBID_SPILLS=1 cmake --preset release -DOUTRIDER_CUDA_ARCHITECTURES=90
#   ninja -C build/release outrider_backend_cuda cuda_test
#
# Tests in this folder run both on the emulator and on a GPU; those in emulated/ on the emulator.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cuda_suite OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(cuda_suite PRIVATE -O0)
target_link_libraries(cuda_suite PUBLIC outrider_backend_fixtures outrider_warnings)
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
set(suites cuda_suite op_suite weights_suite GTest::gtest_main)

if(OUTRIDER_WITH_CUDA)
  add_executable(cuda_test gpu/backends.cpp)
  outrider_add_cuda_sources(cuda_test ${kernels})
  target_compile_options(cuda_test PRIVATE -O0)
  target_link_libraries(cuda_test PRIVATE ${suites} outrider_backend_cuda)
  add_test(NAME cuda_test COMMAND cuda_test --gtest_brief=1)
  set_tests_properties(cuda_test PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(OUTRIDER_CUDA_EMULATOR)
  file(GLOB sources CONFIGURE_DEPENDS *.cu emulated/*.cpp emulated/*.cu)
  add_executable(cuda_emulated_test ${sources})
  target_compile_options(cuda_emulated_test PRIVATE -O0)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${sources} PROPERTIES
    LANGUAGE CXX COMPILE_OPTIONS "${OUTRIDER_EMULATED_KERNEL_FLAGS}")
  target_link_libraries(cuda_emulated_test PRIVATE outrider_cuda_emulated ${suites})
  gtest_discover_tests(cuda_emulated_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    TEST_FILTER "-Cpu*:KernelSets.*")

  # The whole program on the emulator, for tests/e2e/test_cuda.py.
  add_executable(outrider_emulated ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
  target_link_libraries(outrider_emulated PRIVATE
    outrider_cuda_emulated outrider_cli outrider_warnings)
  set_target_properties(outrider_emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
