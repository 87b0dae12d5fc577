# clang 19 schedules the matmul kernels best, so it is the default wherever it is installed. g++ 12
# comes next, because the default compiler of Ubuntu 22.04 is older than the code needs.
# Under pip, CXX says nothing of the user's wishes: it is set to the compiler that built Python.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED CMAKE_TOOLCHAIN_FILE
   AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(OUTRIDER_COMPILER NAMES clang++-19 g++-12)
  if(OUTRIDER_COMPILER)
    set(CMAKE_CXX_COMPILER ${OUTRIDER_COMPILER})
  else()
    find_program(OUTRIDER_ANY_COMPILER NAMES c++ g++ clang++ NO_CACHE)
    if(NOT OUTRIDER_ANY_COMPILER)
      message(FATAL_ERROR "No C++ compiler was found. On Debian or Ubuntu, install one with:\n"
        "  sudo apt-get install clang-19\n")
    endif()
  endif()
endif()
