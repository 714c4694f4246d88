#!/usr/bin/env bash
# `print t` in gdb, with the installed script and a stripped library.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
# shellcheck source=tests/cxx/compilers.bash
. "$SOURCE_DIR/tests/cxx/compilers.bash"
read -ra cc <<<"${CC:-cc} ${LDFLAGS:-}"
cd "$scratch" || exit 1

reason=
gdb -nx -batch -ex 'python import sys; assert sys.version_info >= (3, 10)' -ex run true 2>&1 | tr -d '\n' |
    grep -v 'Error\|not supported' | grep -q 'exited normally' || reason="there is no gdb with Python 3.10 that may run a program"
[[ ${LDFLAGS:-} != *-fsanitize* ]] || reason="a sanitizer's core file is terabytes"
if [ -n "$reason" ]; then
    skip "gdb shows tensors" "$reason"
    done_testing
    exit
fi

# The staged library and its script, as if the one were installed in lib/ here.
stage=$BUILD_DIR/tests/stage
library=$(find "$stage" -type f -name 'libtenon.so.*' ! -name '*.py')
script=$(find "$stage" -path "*/gdb/auto-load${library#"$stage"}-gdb.py")
check "the script is installed where gdb looks for the library's" test -f "$script"
mkdir -p lib "auto-load$(pwd -P)/lib"
cp -P "${library%/*}"/libtenon.so* lib/ && strip "lib/${library##*/}"
cp "$script" "auto-load$(pwd -P)/lib/"
export LD_LIBRARY_PATH=$PWD/lib

debug() {
    timeout 100 gdb -nx -batch -iex "set auto-load scripts-directory $(pwd -P)/auto-load" \
        -iex "set auto-load safe-path $(pwd -P)" -iex 'set print elements unlimited' "$@" 2>&1
}
values() { sed -n '/^[$]1 = /,$ { s/^[$][0-9]* = //; p; }'; }

cat >each <<'GDB'
set $i = 0
while $i < 'stopped.c'::count
    print 'stopped.c'::tensors[$i++]
end
GDB
build_c() { "${cc[@]}" -g "-I$SOURCE_DIR/include" "$SOURCE_DIR/tests/cxx/stopped.c" -Llib -ltenon -lm -o stopped "$@"; }
check "a program builds against the stripped library" build_c
debug -ex 'break stop_here' -ex 'run >/dev/null' -ex 'gcore core' -x each ./stopped | values >live
./stopped >expected
check "every dtype, view and summary has the text of tn_print" diff expected live
debug -x each ./stopped core | values >afterwards
check "and so it has in a core file" diff expected afterwards
prints "a wild pointer is named as one" "0x10 <Cannot access memory" debug -ex 'print (tn_tensor *)16' ./stopped core

if debug -ex 'python gdb.print_options' | grep -q Error; then
    skip "a backtrace has only the description" "gdb is older than 13"
else
    prints "a backtrace has only the description" "t=f32 [40, 3, 30] on cpu)" debug -ex 'break add' -ex run ./stopped
fi

export POCL_DEVICES=basic
if tenon devices | grep -q opencl:0; then
    build_c '-DDEVICE="opencl:0"'
    prints "a tensor on another device shows its description" "= f32 [40, 3, 30] on opencl:0" \
        debug -ex 'break stop_here' -ex 'run >/dev/null' -ex 'print tensors[count - 1]' ./stopped
else
    skip "a tensor on another device shows its description" "there is no OpenCL device"
fi

matrix=$'i64 [2, 2] on cpu\ntensor([[1, 2],\n        [3, 4]])'
printf '%s\n' "$matrix" "$matrix" $'i64 [2] on cpu, strides [2]\ntensor([2, 4])' None >expected
compiler=$(cxx_compilers | head -n 1)
if [ -n "$compiler" ]; then
    build_cxx "$compiler" stopped -g "$SOURCE_DIR/tests/cxx/stopped.cc"
    debug -ex 'break stop_here' -ex run -ex up -ex 'print t' -ex 'print same' -ex 'print column' \
        -ex 'print undefined' ./stopped | values >live
    check "the C++ class shows the same, by reference and as a view" diff expected live
else
    skip "the C++ class shows the same" "there is no C++17 compiler"
fi
done_testing
