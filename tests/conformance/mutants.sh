#!/usr/bin/env bash
# The kit catches each fault that mutations/ plants in the source of the example backends.
#
# An example is built once with all of its faults, of which $MUTANT switches one on. The kit then runs as a vendor would
# run it, but for --bail and an --only that spares the suites before the one that is expected to notice.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

export ASAN_OPTIONS=${ASAN_OPTIONS:-}:handle_segv=0
mkdir "$scratch/plugins" && ln -s "$BUILD_DIR/modules/.libs/reference.so" "$scratch/plugins"
export TENON_PLUGIN_PATH=$scratch/plugins

# plant FAULT ONLY OLD NEW
plant() {
    [[ $code == *"$3"* ]] || report 1 "$example has a place where it $1" "there is no: $3"
    code=${code/"$3"/"$4"}
    faults+=("$1") suites+=("$2")
}

# swap FAULT ONLY EXPRESSION OTHER: the first such expression gives the other instead.
swap() { plant "$1" "$2" "$3" "(!is_planted(${#faults[@]}) ? ($3) : ($4))"; }

# after FAULT ONLY TEXT STATEMENTS: these follow the first such text.
after() { plant "$1" "$2" "$3" "$3 if (is_planted(${#faults[@]})) { $4 }"; }

# with FAULT_TEXT STATEMENTS: more of the last fault.
with() {
    [[ $code == *"$1"* ]] || report 1 "$example has a second place where it ${faults[-1]}" "there is no: $1"
    code=${code/"$1"/"$1 if (is_planted($((${#faults[@]} - 1)))) { $2 }"}
}

for path in npu/npu fusion/fusion backend/template; do
    example=${path#*/} code=$(<"$SOURCE_DIR/examples/$path.c") faults=() suites=()
    # shellcheck source=/dev/null
    . "$SOURCE_DIR/tests/conformance/mutations/$example.bash"
    printf '%s\n' "$code" >"$scratch/$example.c"
    check "$example builds with its faults" build_plugin "$scratch/$example.c" -O1 -w \
        -include "$SOURCE_DIR/tests/conformance/mutations/planted.h"
    conforms "and passes while none is on" "$scratch/$example.so" --quick \
        --only "$(printf '%s\n' "${suites[@]}" | sort -u | paste -sd,)"
    for i in "${!faults[@]}"; do
        name="$example is caught when it ${faults[i]}"
        if [[ ${CFLAGS:-} == *-fsanitize* ]] && ((i % 4)); then
            skip "$name" "a sanitizer's build tries every fourth"
            continue
        fi
        if [[ ${CFLAGS:-} == *-fsanitize* && ${faults[i]} == leaks* ]]; then
            skip "$name" "the kit measures no memory under a sanitizer"
            continue
        fi
        MUTANT=$i tenon conform "$scratch/$example.so" --bail --only "${suites[i]}" >"$scratch/tap" 2>"$scratch/stderr"
        [ $? -eq 1 ] && grep -q '^not ok' "$scratch/tap" && ! grep -q 'runs at least one case' "$scratch/tap"
        report $? "$name" "$(cat "$scratch/tap" "$scratch/stderr")"
        [ -z "${VERBOSE:-}" ] || grep -A 12 '^not ok' "$scratch/tap" | grep -Ev '^(# input|1\.\.)' | cut -c -150 | sed 's/^/#   /'
    done
done
done_testing
