#!/usr/bin/env bash
# Cross-compiles the whole program for aarch64 against Debian 12's libraries, without CUDA, and runs
# one conformance case for each family under qemu-user. Arguments go to `cmake --build`.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD/build/aarch64-root
if ! cmp -s cmake/libraries.txt "$root/libraries.txt"; then
  rm -rf "$root"
  mkdir -p "$root"
  packages=$(sed -E 's/.* ([^|]*).*/\1/' cmake/libraries.txt | paste -sd,)
  mmdebstrap --variant=extract --architectures=arm64 --skip=check/qemu \
    --include="libstdc++-12-dev,$packages" bookworm "$root"
  # Absolute links would lead to this machine's libraries.
  find "$root" -lname '/*' -print0 | while IFS= read -r -d '' link; do
    ln -sfn "$root$(readlink "$link")" "$link"
  done
  cp cmake/libraries.txt "$root"
fi

OUTRIDER_CUDA_ARCHITECTURES=none PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig \
  cmake -B build/aarch64-program -G Ninja --log-level=WARNING \
  --toolchain cmake/aarch64/toolchain.cmake -DCMAKE_SYSROOT="$root" -DOUTRIDER_BUILD_TESTS=OFF
cmake --build build/aarch64-program --target outrider "$@"

QEMU_LD_PREFIX=$root python3 tests/conformance/run.py \
  'qemu-aarch64 build/aarch64-program/outrider' llama qwen2 qwen3 qwen3_moe qwen3_5 qwen3_5_moe.mtp \
  muse_glimmer.assistant mistral4-nvfp4.eagle step3p7-nvfp4.mtp glm5_next.dflash2
