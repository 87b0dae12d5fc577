# Holds the emulator's fragment layouts to NVIDIA's own, in the headers of CuTe. Those need the
# toolkit's, and scripts/setup.sh installs them for the tests.
if(NOT OUTRIDER_WITH_CUDA)
  return()
endif()
find_path(OUTRIDER_CUTE_INCLUDE cute/atom/mma_traits_sm80.hpp
  HINTS ${PROJECT_SOURCE_DIR}/build/cutlass/cutlass_library/source/include ${CUDAToolkit_INCLUDE_DIRS})
if(NOT OUTRIDER_CUTE_INCLUDE)
  message(STATUS "CuTe was not found, so fragment layouts are not checked against it")
  return()
endif()

outrider_test(cuda_layouts PRIVATE CUDA::toolkit)
find_path(OUTRIDER_CCCL_INCLUDE cuda/std/utility HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl
  REQUIRED)
target_include_directories(cuda_layouts_test SYSTEM PRIVATE
  ${OUTRIDER_CUTE_INCLUDE} ${OUTRIDER_CCCL_INCLUDE})
