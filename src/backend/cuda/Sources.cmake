# The sources that the tests' emulator compiles too: all but runtime/ and absent/.
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu)
file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
list(FILTER cuda_host_sources EXCLUDE REGEX "/(runtime|absent)/[^/]*$")
