# The target gpu_bundle, which packs the checks that need a GPU.
if(TARGET cuda_matmul_benchmark)
  add_custom_target(gpu_bundle USES_TERMINAL VERBATIM
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/gpu-bundle.sh ${PROJECT_BINARY_DIR})
  add_dependencies(gpu_bundle outrider cuda_test ranks_test cuda_matmul_benchmark)
else()
  add_custom_target(gpu_bundle VERBATIM
    COMMAND ${CMAKE_COMMAND} -E echo
            "The GPU checks need CUDA 13 with cuBLASLt, and OUTRIDER_CUDA_ARCHITECTURES other than none"
    COMMAND ${CMAKE_COMMAND} -E false)
endif()
