# shellcheck shell=bash
# What the tests of the conformance kit and the vendor examples share.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

# module NAME: the path of a test plugin or an example.
module() { echo "$BUILD_DIR/tests/conformance/.libs/$1.so"; }

# build_plugin NAME.c [FLAG...]: makes NAME.so beside it, against this build.
build_plugin() {
    local cc
    read -ra cc <<<"$CC ${CFLAGS:-} ${LDFLAGS:-}"
    "${cc[@]}" -shared -fPIC -pthread -D_GNU_SOURCE "-I$SOURCE_DIR/include" "$@" -o "${1%.c}.so" \
        "-L$BUILD_DIR/.libs" -ltenon -lm
}

# variant EXAMPLE NAME SED_SCRIPT [FLAG...]: builds a changed copy of an example as $scratch/NAME.so.
variant() {
    sed "$3" "$SOURCE_DIR/examples/$1.c" >"$scratch/$2.c"
    build_plugin "$scratch/$2.c" -O1 -w "${@:4}"
}

# Flags for a slow backend whose code is the same in every dtype. A build that repeats what another
# has tested in full sets SAMPLE_DTYPES, and gets only two dtypes.
# shellcheck disable=SC2034 # for the tests that source this
if [ -n "${SAMPLE_DTYPES:-}" ]; then extent=(--only 'device.*,*/f32,*/i64'); else extent=(--complete); fi
extent+=(--quick --graphs 0)

# conforms NAME ARGUMENT...: `tenon conform` passes. Leaves its output in $scratch/tap.
conforms() {
    local name=$1
    shift
    tenon conform "$@" >"$scratch/tap" 2>"$scratch/stderr"
    report $? "$name" "$(grep -v '^ok' "$scratch/tap"; cat "$scratch/stderr")"
    grep '^# operators' "$scratch/tap"
}

# says NAME PATTERN: a line of the last run matches.
says() {
    grep -Eq -- "$2" "$scratch/tap"
    report $? "$1" "expected /$2/ in:"$'\n'"$(head -n 60 "$scratch/tap")"
}
