# clang 19 schedules the matmul kernels best, so it is the default wherever it is installed.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT DEFINED CMAKE_TOOLCHAIN_FILE)
  find_program(OUTRIDER_CLANG clang++-19)
  if(OUTRIDER_CLANG)
    set(CMAKE_CXX_COMPILER ${OUTRIDER_CLANG})
  endif()
endif()
