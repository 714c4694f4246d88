#!/usr/bin/env bash
# tenon.hpp: it gives what libtorch gives, owns what it should, and refuses what would mean another thing.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
# shellcheck source=tests/cxx/compilers.bash
. "$SOURCE_DIR/tests/cxx/compilers.bash"
here=$SOURCE_DIR/tests/cxx

# The same words on each line, and numbers as close as f32 arithmetic in another order leaves them.
agrees_with_libtorch() {
    build_cxx "$1" "$scratch/habits" "$here/habits.cc" && "$scratch/habits" >"$scratch/ours" || return 1
    paste "$here/habits.txt" "$scratch/ours" | LC_ALL=C awk -F '\t' '
        function size(x) { return x < 0 ? -x : x }
        {
            count = split($2, theirs, " ")
            same = $1 == $3 && count == split($4, ours, " ")
            for (i = 1; same && i <= count; i++)
                if (theirs[i] ~ /^-?[0-9]/ && ours[i] ~ /^-?[0-9]/)
                    same = size(theirs[i] - ours[i]) <= 1e-5 * (1 + size(theirs[i]))
                else
                    same = theirs[i] == ours[i]
            if (!same) { print $1 "\n  expected" $2 "\n  got" $4; failed = 1 }
        }
        END { exit failed || NR == 0 }'
}

# The program in the manual prints each tensor that its comments show.
follows_the_manual() {
    awk '/^`/ { inside = /cpp/; next } inside' "$SOURCE_DIR/docs/cxx.md" >"$scratch/manual.cc"
    build_cxx "$1" "$scratch/manual" "$scratch/manual.cc" &&
        diff <(sed -n 's|.*/\* \(tensor(.*)\) \*/|\1|p' "$scratch/manual.cc") <("$scratch/manual" | grep '^tensor')
}

# Views of a board through a known camera, turned about y and then about x.
recovers_a_camera() {
    LC_ALL=C awk -v folder="$scratch" 'BEGIN {
        for (view = 0; view < 5; view++) for (i = 0; i < 20; i++) {
            u = i % 5 / 20 - 0.1; v = int(i / 5) / 20 - 0.1; a = 0.5 * cos(view); b = 0.4 * sin(2 * view + 1)
            if (!view) print u, v >(folder "/board.txt")
            z = v * sin(b) - u * sin(a) * cos(b) + 0.5
            x = u * cos(a) / z; y = (v * cos(b) + u * sin(a) * sin(b)) / z; r = x * x + y * y
            r = 1 - 0.25 * r + 0.125 * r * r
            printf "%.17g %.17g\n", 820 * x * r + 330, 800 * y * r + 245 >(folder "/corners.txt")
        }
    }'
    build_cxx "$1" "$scratch/calibrate" "$SOURCE_DIR/examples/calibrate.cc" &&
        "$scratch/calibrate" "$scratch/board.txt" "$scratch/corners.txt" | xargs
}

mapfile -t compilers < <(cxx_compilers)
[ ${#compilers[@]} -gt 0 ] || skip "tenon.hpp works" "there is no C++17 compiler"
model=()
! have_plugin onnx || ! have_plugin numpy || model=("$SOURCE_DIR/examples/fashion")
[ ${#model[@]} -gt 0 ] || skip "a model runs by its inputs' names" "the onnx or the numpy plugin is not built"

for compiler in "${compilers[@]}"; do
    check "$compiler: libtorch's habits give libtorch's results" agrees_with_libtorch "$compiler"
    check "$compiler: what would mean another thing does not compile, and the rest does" \
        build_cxx "$compiler" "$scratch/handles" "$here/handles.cc"
    while read -r passed sentence; do
        report $((!passed)) "$compiler: $sentence"
    done < <("$scratch/handles" "${model[@]}" || echo "0 the program ends well")
    rm -f "$scratch/handles"
done
[ ${#compilers[@]} -eq 0 ] || check "the sample does what cxx.md says" follows_the_manual "${compilers[0]}"
if [ ${#compilers[@]} -gt 0 ] && have_plugin text; then
    prints "the calibration example recovers a camera" "fx 820 fy 800 cx 330 cy 245 k1 -0.25 k2 0.125 " \
        recovers_a_camera "${compilers[-1]}"
else
    skip "the calibration example recovers a camera" "there is no C++17 compiler or no text plugin"
fi
done_testing
