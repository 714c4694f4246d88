#!/usr/bin/env bash
# The C in the README and the docs, taken from the pages, compiled and run.
#
# A sample is named after its heading, with _2 and so on for later ones. A whole program runs as it is.
# A fragment of PAGE.md is included by the function of its name in PAGE.c here, which gives it what it
# takes for granted and checks what the page says of it; see sample.h. Either must print each
# `tensor(...)` that its comments show.
#
# tests/conformance/guide.sh follows the backend guide, and api.md is the headers themselves.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
# shellcheck source=tests/train/ranks.bash
. "$SOURCE_DIR/tests/train/ranks.bash"
# shellcheck source=tests/cuda/emulated.bash
. "$SOURCE_DIR/tests/cuda/emulated.bash"
read -ra cc <<<"${CC:-cc} ${CFLAGS:-} ${LDFLAGS:-} -Werror=implicit-function-declaration -Werror=incompatible-pointer-types -Werror=int-conversion"
skipped=77

# extract PAGE FOLDER: NAME.sample has a sample's statements, and NAME.functions what cannot lie in a function.
extract() {
    awk -v folder="$2" '
        !in_block && /^#+ / { heading = tolower($0); gsub(/^#+ |\047/, "", heading); gsub(/[^a-z0-9]+/, "_", heading) }
        /^ *```/ {
            in_block = !in_block
            stem = ""
            if (!in_block || $1 != "```c") next
            stem = folder "/" heading (seen[heading]++ ? "_" seen[heading] : "")
            printf "" >(stem ".sample")
            printf "" >(stem ".functions")
            next
        }
        !stem { next }
        /^(static |int main|#)/ { outside = 1 }
        { print >(stem (outside ? ".functions" : ".sample")) }
        /^}|^#|^static.*;$/ { outside = 0 }' "$1"
}

# The files that the samples name.
furnish() {
    cp "$SOURCE_DIR/examples/fashion/model.onnx" "$SOURCE_DIR/examples/fashion/picture.png" \
        "$SOURCE_DIR/tests/formats/files/checkpoint.pt" "$SOURCE_DIR/tests/language/files/types.gguf" .
    cp model.onnx resnet18.onnx
    cp "$SOURCE_DIR/tests/pytorch/programs/residual.pt2" model.pt2
    cp -r "$SOURCE_DIR/tests/savedmodel/models/functions" exported_dir
    chmod -R u+w .
    LC_ALL=C sed -i s/look_up/predict/g exported_dir/saved_model.pb
}

# start PAGE NAME: runs ./sample as it needs.
start() {
    case $1/$2 in
    cuda/*)
        [ -z "$(skip_unless_emulable)" ] || { echo "the CUDA emulator cannot run here" && return $skipped; }
        emulate "$PWD"
        ./sample
        ;;
    gpu/*) POCL_DEVICES="basic basic" ./sample ;;
    training/several_processes)
        can_start_ranks || { echo "there is no mpi plugin or no mpirun" && return $skipped; }
        two_ranks ./sample
        ;;
    *) ./sample ;;
    esac
}

# try PAGE NAME: in an empty folder.
try() {
    local stem=$scratch/$1/$2 source=$SOURCE_DIR/tests/docs/$1.c said libraries=(-ltenon -lm)
    if grep -q '^int main' "$stem.functions"; then
        source=$stem.c
        cat "$stem.functions" "$stem.sample" >"$source"
    fi
    for part in sample functions; do
        [ "$source" = "$stem.c" ] || ! grep -q '^[^/]' "$stem.$part" || grep -qsF "#include \"$2.$part\"" "$source" ||
            { echo "nothing covers it: tests/docs/$1.c must include \"$2.$part\"" && return 1; }
    done
    furnish
    if [ "$1" = text ]; then
        [ -e "$BUILD_DIR/libtenon-text.la" ] || { echo "libtenon-text is not built" && return $skipped; }
        cp -r "$SOURCE_DIR"/tests/text/data/{model,chat.txt} . && chmod -R u+w .
        libraries+=(-ltenon-text)
    fi
    "${cc[@]}" "-I$SOURCE_DIR/include" "-I$SOURCE_DIR" "-I$scratch/$1" "-DSAMPLE=$2" "$source" \
        "-L$BUILD_DIR/.libs" "-Wl,-rpath,$BUILD_DIR/.libs" "${libraries[@]}" -o sample || return 1
    start "$1" "$2" >printed 2>&1 || { status=$? && cat printed && return $status; }
    while read -r said; do
        grep -qxF "$said" printed || { echo "it did not print $said" && cat printed && return 1; }
    done < <(sed -n 's|.*/\* \(tensor(.*)\) \*/.*|\1|p' "$stem.sample" "$stem.functions")
}

for path in "$SOURCE_DIR/README.md" "$SOURCE_DIR"/docs/*.md; do
    page=$(basename "$path" .md)
    case $page in api | backends) continue ;; esac
    mkdir "$scratch/$page"
    extract "$path" "$scratch/$page"
    for file in "$scratch/$page"/*.sample; do
        [ -e "$file" ] || continue
        name=$(basename "$file" .sample)
        mkdir "$scratch/$page/$name"
        output=$(cd "$scratch/$page/$name" && try "$page" "$name" 2>&1)
        status=$?
        if [ $status -eq $skipped ]; then
            skip "$page.md: $name" "${output%%$'\n'*}"
        else
            report $status "the sample $name does what $page.md says" "$output"
        fi
    done
done
done_testing
