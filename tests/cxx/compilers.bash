# shellcheck shell=bash
# The C++ compilers that tests of tenon.hpp use.

read -ra link_flags <<<"${LDFLAGS:-}"
cxx_flags=(-std=c++17 -pthread -Wall -Wextra -Wpedantic -Wshadow -Werror "-I$SOURCE_DIR/include" "-I$SOURCE_DIR")

knows_cxx17() { "$@" -std=c++17 -x c++ -fsyntax-only - <<<'#include <optional>' 2>/dev/null; }

# cxx_compilers: one a line. A sanitizer's build links only with its own.
cxx_compilers() {
    local candidates=("${CXX:-g++}") candidate words
    [[ ${LDFLAGS:-} == *-fsanitize* ]] || candidates+=(g++ clang++)
    for candidate in "${candidates[@]}"; do
        read -ra words <<<"$candidate"
        ! knows_cxx17 "${words[@]}" || echo "$candidate"
    done | awk '!seen[$NF]++'
}

# build_cxx COMPILER PROGRAM ARGUMENT...
build_cxx() {
    local words
    read -ra words <<<"$1"
    "${words[@]}" "${cxx_flags[@]}" "${@:3}" "${link_flags[@]}" "-L$BUILD_DIR/.libs" "-Wl,-rpath,$BUILD_DIR/.libs" \
        -ltenon -o "$2"
}
