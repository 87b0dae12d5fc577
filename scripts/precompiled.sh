#!/usr/bin/env bash
# Runs a compile command with cmake/common.h precompiled, which halves clang's time. ccache calls
# this on a miss. CMake's own precompiled headers would end ccache's sharing between clones.
# clang-tidy reads every source without it, and so still finds a missing #include.
[[ $1 == *clang++* && " $* " == *" -std=c++20 "* && $* == *-DFMT_SHARED* ]] || exec "$@"
[[ $* != *-DOUTRIDER_SET=* && $* != *.cu ]] || exec "$@" # kernels include next to nothing

flags=()
for argument in "${@:2}"; do
  case $argument in
    -[Ofgm]* | -std=* | --target=* | --sysroot=* | -DNDEBUG | -DFMT_* | -DGTEST_*) flags+=("$argument") ;;
  esac
done
header=precompiled-$(cksum <<<"$1 ${flags[*]}" | cut -d' ' -f1).pch
if [[ ! -e $header ]]; then
  "$1" "${flags[@]}" -fpch-instantiate-templates -x c++-header "$(dirname "$0")/../cmake/common.h" \
    -o "$header" 2>/dev/null
fi

# After an error or a change to the system's headers, the plain command has the last word.
"$@" -include-pch "$header" 2>/dev/null || exec "$@"
