#!/usr/bin/env bash
# What `make install` gives, used as an outside program would use it.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
unset TENON_PLUGIN_PATH
read -ra cc <<<"$CC ${CFLAGS:-} ${LDFLAGS:-}"
read -ra cxx <<<"$CXX"
fashion=$SOURCE_DIR/examples/fashion

cp -a "$BUILD_DIR/tests/stage" "$scratch/stage" || exit 1
PKG_CONFIG_PATH=$(dirname "$(find "$scratch/stage" -name tenon.pc)")
export PKG_CONFIG_PATH PKG_CONFIG_SYSROOT_DIR=$scratch/stage PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1
read -ra cflags < <(pkg-config --cflags tenon)
read -ra libs < <(pkg-config --libs tenon)
LD_LIBRARY_PATH=$(dirname "$PKG_CONFIG_PATH")
export LD_LIBRARY_PATH

foreign_symbols() { ! nm -D --defined-only "$1" | grep -vE " ($2)" | grep .; }
check "libtenon exports only tn_ symbols" foreign_symbols "$LD_LIBRARY_PATH/libtenon.so" 'tn_|TENON_'
for plugin in "$LD_LIBRARY_PATH"/tenon/*.so; do
    check "${plugin##*/} exports only its entry" foreign_symbols "$plugin" 'tn_plugin_entry$|_'
done
foreign_libraries() { ! readelf -d "$1" | grep NEEDED | grep -vE '\[(lib(c|m|dl|pthread|gcc_s|asan|ubsan|tsan)\.so|ld-linux)'; }
check "libtenon needs only the C library" foreign_libraries "$LD_LIBRARY_PATH/libtenon.so"

for header in "$SOURCE_DIR"/include/tenon/*.h; do
    printf '#include <tenon/%s>\nextern int not_empty;\n' "${header##*/}" >"$scratch/alone-${header##*/}.c"
done
cat >"$scratch/alone-dims.c" <<'CODE'
#include <tenon/tenon.h>
int main(void) {
    size_t count = 3;
    unsigned char small = 4;
    tn_dims dims = TN_DIMS(count, small, 5u, -6L, (long long)7, sizeof(char)), none = TN_DIMS();
    return !(dims.rank == 6 && dims.size[0] == 3 && dims.size[3] == -6 && none.rank == 0);
}
CODE
strict=(-pedantic-errors -Wall -Wextra -Werror "${cflags[@]}")
check "each header compiles alone as C11" "${cc[@]}" -Wno-unused-command-line-argument -std=c11 "${strict[@]}" -fsyntax-only "$scratch"/alone-*.c
build_and_run() { "$@" -o "$scratch/program" && "$scratch/program"; }
check "TN_DIMS takes any integers in C" build_and_run "${cc[@]}" -std=c11 "${strict[@]}" "$scratch/alone-dims.c"
if command -v "${cxx[-1]}" >/dev/null; then
    check "each header compiles alone as C++14" "${cxx[@]}" -std=c++14 "${strict[@]}" -fsyntax-only -x c++ "$scratch"/alone-*.c
    check "TN_DIMS takes any integers in C++" build_and_run "${cxx[@]}" -std=c++14 "${strict[@]}" -x c++ "$scratch/alone-dims.c"
else
    skip "the headers compile as C++14" "there is no C++ compiler"
fi

prints "the first program builds with pkg-config alone, and runs" "tensor([[ 7.1000, 10.2000]])" \
    build_and_run "${cc[@]}" "$SOURCE_DIR/examples/hello.c" "${cflags[@]}" "${libs[@]}"
prints "the one that takes a gradient too" "tensor(3.)" \
    build_and_run "${cc[@]}" "$SOURCE_DIR/examples/gradient.c" "${cflags[@]}" "${libs[@]}"
check "so does the one that serves a model" "${cc[@]}" "$SOURCE_DIR/examples/serve.c" "${cflags[@]}" "${libs[@]}" -o "$scratch/serve"
"$scratch/serve" "$fashion/model.onnx" "$fashion/expected.npy" "$fashion/input.npy" >"$scratch/out" 2>"$scratch/errors"
check "it reports a bad request" grep -q 'input "picture" has the wrong shape' "$scratch/errors"
check "and goes on to the next" grep -q '^tensor(\[\[' "$scratch/out"

if [ -e "$BUILD_DIR/libtenon-text.la" ]; then
    check "libtenon-text exports only tn_ symbols" foreign_symbols "$LD_LIBRARY_PATH/libtenon-text.so" 'tn_|_'
    read -ra text_flags < <(pkg-config --cflags --libs tenon-text)
    check "the chat example builds with pkg-config alone" "${cc[@]}" "$SOURCE_DIR/examples/chat.c" "${text_flags[@]}" -o "$scratch/chat"
    check "and runs" "$scratch/chat" "$SOURCE_DIR/tests/text/data/model" <<<Hello
else
    skip "libtenon-text is installed" "it is not built"
fi

mv "$scratch/stage" "$scratch/moved"
libdir=${LD_LIBRARY_PATH/\/stage\//\/moved\/}
command=$(find "$scratch/moved" -type f -path '*/bin/tenon')
unset LD_LIBRARY_PATH
prints "a tree that has moved finds its own library and plugins" "$libdir/tenon/reference.so" "$command" devices

with_cmake() {
    { CXXFLAGS=$LDFLAGS cmake -S "$SOURCE_DIR/examples/cmake" -B "$scratch/cmake" -Dtenon_DIR="$libdir/cmake/tenon" &&
        MAKEFLAGS='' cmake --build "$scratch/cmake"; } >&2 && "$scratch/cmake/hello"
}
if command -v cmake >/dev/null && command -v "${cxx[-1]}" >/dev/null; then
    prints "CMake finds it there, and C++ has operators" "tensor([[ 7.1000, 10.2000]]) tensor([[-0.5000, -0.0000]])" with_cmake
else
    skip "CMake finds it" "there is no CMake or no C++ compiler"
fi

# offers WORD...: the completions of the last word.
offers() {
    # shellcheck source=packaging/completion.bash
    . "$(find "$scratch/moved" -path '*/completions/tenon')"
    COMP_WORDS=("$command" "$@") COMP_CWORD=$#
    _tenon "$command" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}."
}
prints "the shell completes commands" "conform convert." offers con
prints "and flags" "--output --option." offers run --o
prints "and backends" "reference." offers run --backend ref
check "the manual page has the flags" grep -qxF '.B \-\-top K' "$(find "$scratch/moved" -name tenon.1)"
done_testing
