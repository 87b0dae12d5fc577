#!/usr/bin/env bash
# Cross-compiles the CUDA back end for the DGX Spark with this machine's nvcc, links it with NVIDIA's
# runtime for aarch64, and starts it under qemu-user. Arguments go to `cmake --build`.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(nvcc --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
runtime=$PWD/build/aarch64-cuda-runtime-$release
library=$runtime/nvidia/cu13/lib/libcudart_static.a
if [[ ! -f $library ]]; then
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
    --platform manylinux2014_aarch64 --target "$runtime" "nvidia-cuda-runtime==$release.*"
fi

OUTRIDER_CUDA_ARCHITECTURES=121 cmake -S cmake/aarch64/cuda -B build/aarch64-cuda -G Ninja \
  --log-level=WARNING -DCUDA_cudart_static_LIBRARY="$library"
cmake --build build/aarch64-cuda "$@"
qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64-cuda/cuda_self_test
