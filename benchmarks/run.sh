#!/usr/bin/env bash
# Measures outrider beside llama.cpp. `benchmarks/run.sh --help` lists the sections and options.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

export OUTRIDER_BENCH_CACHE=${OUTRIDER_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/outrider-bench}
venv=$OUTRIDER_BENCH_CACHE/venv
if ! cmp -s "$here/requirements.txt" "$venv/requirements.txt"; then
  "$here/../scripts/setup.sh" benchmarks
  echo "Installing benchmarks/requirements.txt into $venv" >&2
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$here/requirements.txt"
  cp "$here/requirements.txt" "$venv/requirements.txt"
fi
PYTHONPATH=$here exec "$venv/bin/python" -m versus "$@"
