#!/usr/bin/env bash
# Packs a build's GPU checks into BUILD/gpu-checks.tar.gz, for a machine with no network and no
# compiler. docs/cuda.md says how to run them.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${1:-build/release}
bundle=$build/gpu-checks
limit=$((64 << 20))
programs=("$build"/{outrider,tests/backend/cuda/cuda_test,benchmarks/cuda_matmul/cuda_matmul_benchmark})

if [[ ! -x ${programs[1]} ]]; then
  echo "$build has no CUDA back end: install CUDA 13, and unset OUTRIDER_CUDA_ARCHITECTURES" >&2
  exit 1
fi
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,conformance,gpu_checks}
for program in "${programs[@]}"; do
  strip -o "$bundle/bin/${program##*/}" "$program"
done
# The yardstick's cuBLASLt is too large to carry, and stays the other machine's.
cmake -Dprogram="${programs[0]}" -DCMAKE_INSTALL_PREFIX="$bundle" -P cmake/BundleLibraries.cmake
cp -r tests/conformance/{run.py,cases,checkpoints} "$bundle/conformance"
cp scripts/gpu_checks/*.py "$bundle/gpu_checks"
cat >"$bundle/run" <<'END'
#!/usr/bin/env bash
here=$(dirname "$(realpath "$0")")
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64:$here/lib
PYTHONPATH=$here exec python3 -m gpu_checks "$@"
END
chmod +x "$bundle/run"

tar -C "$build" -czf "$bundle.tar.gz" gpu-checks
size=$(stat --format=%s "$bundle.tar.gz")
echo "$bundle.tar.gz: $((size >> 20)) MiB"
if ((size > limit)); then
  echo "That is over $((limit >> 20)) MiB: name fewer OUTRIDER_CUDA_ARCHITECTURES" >&2
  exit 1
fi
