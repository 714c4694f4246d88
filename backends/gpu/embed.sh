#!/bin/sh
# Prints C source that holds each named file as the string gpu_text_NAME or, after --table, all of
# them in gpu_files, by their names.
set -e
quote() { sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$1"; }

echo '#pragma GCC diagnostic ignored "-Woverlength-strings"'
if [ "$1" = --table ]; then
    shift
    echo 'const char *const gpu_files[][2] = {'
    for file; do
        echo "{\"${file##*/}\","
        quote "$file"
        echo '},'
    done
    echo '{0, 0}};'
    exit
fi
for file; do
    name=${file##*/}
    echo "const char gpu_text_${name%.*}[] ="
    quote "$file"
    echo ';'
done
