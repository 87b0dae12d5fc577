find_library(OUTRIDER_GLOO_LIBRARY gloo REQUIRED)

outrider_library(ranks USES backend_cuda engine PRIVATE ${OUTRIDER_GLOO_LIBRARY} ${CMAKE_DL_LIBS})

# Only NCCL's header is needed here. The library is opened when several GPUs are used.
find_package(CUDAToolkit QUIET)
find_path(OUTRIDER_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND OUTRIDER_NCCL_INCLUDE)
  target_compile_definitions(outrider_ranks PRIVATE OUTRIDER_WITH_NCCL)
  target_include_directories(outrider_ranks SYSTEM PRIVATE
    ${OUTRIDER_NCCL_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
elseif(OUTRIDER_WITH_CUDA)
  message(STATUS "nccl.h was not found, so this build uses one GPU at most")
endif()
