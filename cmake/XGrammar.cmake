# Makes the target `xgrammar` from the C++ library inside its Python source package. pip fetches
# the package once per machine; nothing of it is installed.
set(xgrammar_version 0.2.9)
set(xgrammar_sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)

if(DEFINED ENV{XDG_CACHE_HOME})
  set(user_cache $ENV{XDG_CACHE_HOME})
elseif(DEFINED ENV{HOME})
  set(user_cache $ENV{HOME}/.cache)
else()
  set(user_cache ${CMAKE_BINARY_DIR})
endif()
set(OUTRIDER_DOWNLOADS ${user_cache}/outrider CACHE PATH "Where fetched sources are kept")

# Leaves the package unpacked in OUTRIDER_DOWNLOADS. An archive already there needs no network.
function(outrider_fetch_xgrammar package)
  file(LOCK ${OUTRIDER_DOWNLOADS} DIRECTORY GUARD FUNCTION)
  if(EXISTS ${OUTRIDER_DOWNLOADS}/${package})
    return()
  endif()
  set(archive ${OUTRIDER_DOWNLOADS}/${package}.tar.gz)
  set(staging ${OUTRIDER_DOWNLOADS}/${package}.partial)
  file(REMOVE_RECURSE ${staging})
  if(NOT EXISTS ${archive})
    message(STATUS "Fetching ${package}")
    find_package(Python3 REQUIRED COMPONENTS Interpreter)
    file(WRITE ${staging}/requirements.txt
      "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_sha256}\n")
    execute_process(
      COMMAND ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --no-binary xgrammar
              --requirement ${staging}/requirements.txt --dest ${OUTRIDER_DOWNLOADS}
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "pip could not fetch ${package}. Install pip, or save it as ${archive}")
    endif()
  endif()
  file(SHA256 ${archive} found)
  if(NOT found STREQUAL xgrammar_sha256)
    message(FATAL_ERROR "${archive}: expected SHA-256 ${xgrammar_sha256}, found ${found}. Delete it")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${staging})
  file(RENAME ${staging}/${package} ${OUTRIDER_DOWNLOADS}/${package})
  file(REMOVE_RECURSE ${staging})
endfunction()

outrider_fetch_xgrammar(xgrammar-${xgrammar_version})
set(xgrammar_root ${OUTRIDER_DOWNLOADS}/xgrammar-${xgrammar_version})

file(GLOB_RECURSE xgrammar_sources ${xgrammar_root}/cpp/*.cc)
list(FILTER xgrammar_sources EXCLUDE REGEX "/cpp/tvm_ffi/")
# Only its parsers are used.
list(FILTER xgrammar_sources EXCLUDE REGEX
  "/(compiled_grammar|earley_parser|grammar_compiler|grammar_matcher|testing)\\.cc$")
add_library(xgrammar STATIC ${xgrammar_sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(xgrammar SYSTEM PUBLIC
  ${xgrammar_root}/include ${xgrammar_root}/3rdparty/dlpack/include
  ${xgrammar_root}/3rdparty/picojson)
target_include_directories(xgrammar SYSTEM INTERFACE ${xgrammar_root}/cpp)
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)
target_compile_options(xgrammar PRIVATE -w)
