#!/usr/bin/env bash
# Cross-compiles the CPU back end for aarch64 and runs its tests under qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -S cmake/aarch64 -B build/aarch64 -G Ninja
cmake --build build/aarch64 "$@"

run() {
  echo "NEON on $1"
  qemu-aarch64 -cpu "$1" build/aarch64/backend_test --gtest_brief=1 --gtest_filter="$2"
}

# With the dot product and BF16 extensions, then with neither. The largest cases emulate slowly.
run max '*/neon-*Published*:*Long*:*Lengthen*'
run cortex-a53 'Linear.*OddShapes/neon'
