#!/usr/bin/env bash
# Answers one prompt plainly and then with a drafter, and compares the speeds and the answers.
# Usage: scripts/demo.sh [PROMPT]. MODEL, DRAFTER and OUTRIDER_BINARY choose others.
set -euo pipefail

program=${OUTRIDER_BINARY:-$(dirname "$0")/../build/release/outrider}
model=${MODEL:-HuggingFaceTB/SmolLM2-1.7B-Instruct}
drafter=${DRAFTER:-HuggingFaceTB/SmolLM2-135M-Instruct}
prompt=${1:-Write a Python function that returns the n-th Fibonacci number, and explain it briefly.}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# Streams the answer, and keeps it and the log under the name given.
answer() {
  local name=$1
  shift
  {
    "$program" generate "$model" --temperature 0 --max-tokens 160 "$@" -- "$prompt" 2>&3 |
      tee "$scratch/$name.txt" >&4
  } 3>&1 | tee "$scratch/$name.log" >&2
} 4>&1

speed_of() { sed -n 's/.* at \([0-9.]*\) tokens\/s.*/\1/p' "$scratch/$1.log" | tail -n 1; }

echo "== Fetching and loading $model and $drafter"
"$program" generate "$model" --drafter "$drafter" --input /dev/null

printf '\n== %s\n\n== Plain decoding\n' "$prompt"
answer plain --drafter none
printf '\n== With %s drafting\n' "$drafter"
answer drafted --drafter "$drafter"

echo
LC_ALL=C awk -v plain="$(speed_of plain)" -v drafted="$(speed_of drafted)" 'BEGIN {
  if (plain <= 0) exit
  printf "Plain:        %6.1f tokens/s\n", plain
  printf "Speculative:  %6.1f tokens/s, %.2f times as fast\n", drafted, drafted / plain
}'
if cmp -s "$scratch/plain.txt" "$scratch/drafted.txt"; then
  echo "The two answers are identical."
else
  echo "The two answers differ, which is a bug: please report it." >&2
  exit 1
fi
