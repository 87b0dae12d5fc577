if(NOT OUTRIDER_WITH_CUDA OR NOT TARGET CUDA::cublasLt)
  return()
endif()
add_executable(cuda_matmul_benchmark main.cpp cublas_product.cpp)
target_compile_options(cuda_matmul_benchmark PRIVATE -O1)
target_link_libraries(cuda_matmul_benchmark PRIVATE
  outrider_backend_cuda outrider_checkpoint CUDA::cublasLt CUDA::cudart_static outrider_warnings)
