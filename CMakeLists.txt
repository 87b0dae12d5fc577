cmake_minimum_required(VERSION 3.22)
include(cmake/PreferClang.cmake)
project(outrider VERSION 0.1.0 LANGUAGES CXX)

option(OUTRIDER_BUILD_TESTS "Build the tests and benchmarks" ON)
set(OUTRIDER_SANITIZERS "" CACHE STRING "A value for -fsanitize, such as address,undefined")

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)
include(cmake/Cuda.cmake)

outrider_add_folders(src)
if(OUTRIDER_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  outrider_add_folders(tests)
  add_subdirectory(benchmarks/kernels)
endif()
