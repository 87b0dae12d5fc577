# clang 19 schedules the matmul kernels best, so it is the default wherever it is installed. g++ 12
# comes next, because the default compiler of Ubuntu 22.04 is older than the code needs.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT DEFINED CMAKE_TOOLCHAIN_FILE)
  find_program(OUTRIDER_COMPILER NAMES clang++-19 g++-12)
  if(OUTRIDER_COMPILER)
    set(CMAKE_CXX_COMPILER ${OUTRIDER_COMPILER})
  endif()
endif()
