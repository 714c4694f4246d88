#!/usr/bin/env bash
# Follows docs/backends.md to the letter, in an empty folder, against an installed copy.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

if ! command -v pkg-config >/dev/null || ! have_plugin numpy; then
    echo "1..0 # SKIP the guide needs pkg-config and the numpy plugin"
    exit 0
fi

stage=$scratch/stage
cp -a "$BUILD_DIR/tests/stage" "$stage"
pc=$(find "$stage" -name tenon.pc)
sed -i "s|^\([a-z_]*\)=/|\1=$stage/|" "$pc"
export PKG_CONFIG_PATH=${pc%/*}
LD_LIBRARY_PATH=$(pkg-config --variable=libdir tenon)
PATH=$(dirname "$(find "$stage" -path '*/bin/tenon')"):$PATH
export LD_LIBRARY_PATH
unset -f tenon
unset TENON_PLUGIN_PATH CC CFLAGS LDFLAGS MAKEFLAGS

# Each block of C is saved under the last name in backquotes before it. The blocks of shell make one
# script, and the lines of a block of text are what the commands before it must print.
mkdir "$scratch/empty"
awk -v scratch="$scratch" '
    /^```sh$/ { to = scratch "/script"; print "exec >" scratch "/printed." ++step " 2>&1" >to; next }
    /^```c$/ { to = scratch "/empty/" name; next }
    /^```text$/ { to = scratch "/expected." step; next }
    /^```/ { to = ""; next }
    to { print >to; next }
    match($0, /`[a-z]+\.c`:$/) { name = substr($0, RSTART + 1, RLENGTH - 3) }
' "$SOURCE_DIR/docs/backends.md"

(cd "$scratch/empty" && bash -e "$scratch/script")
report $? "every command of the guide succeeds" "$(tail -n 20 "$scratch"/printed.*)"
for expected in "$scratch"/expected.*; do
    printed=${expected/expected./printed.}
    while IFS= read -r line; do
        [ "$line" = ... ] && continue
        grep -qF -- "$line" "$printed"
        report $? "it prints \"${line//#/}\"" "$(head -n 40 "$printed")"
    done <"$expected"
done

examples=$(pkg-config --variable=prefix tenon)/share/tenon/examples
cd "$scratch/empty" || exit
for example in fusion/fusion npu/npu operator/snake; do
    name=${example#*/}
    check "the installed $name example builds by its own first comment" bash -ec \
        "cp -r '$examples/${example%/*}/.' . && $(sed -n 's/^ \*     \(cc .*\)/\1/p' "$examples/$example.c")"
done
check "the installed command runs the model with the new operator" \
    env TENON_PLUGIN_PATH="$PWD" tenon verify model
done_testing
