#!/usr/bin/env bash
# The loader says what is wrong with a plugin, and a broken one costs only itself.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

folder=$scratch/plugins
mkdir "$folder"
export TENON_PLUGIN_PATH=$TENON_PLUGIN_PATH:$folder
read -ra compiler <<<"${CC:-cc}"

# build FILE [FLAG...]: loadable.c as $folder/FILE.so, a plugin called FILE.
build() {
    local file=$1
    shift
    "${compiler[@]}" -shared -fPIC -w -I"$SOURCE_DIR/include" -DNAME="\"$file\"" \
        "$SOURCE_DIR/tests/conformance/plugins/loadable.c" -o "$folder/$file.so" "$@"
}

build healthy
build shorter -DSHORTER
build longer -DLONGER
build major -DRELEASE='TN_MAKE_VERSION(2, 0)'
build newer -DRELEASE='TN_MAKE_VERSION(1, 99)'
build sizeless -DSIZELESS
build entryless -DENTRY=some_other_function
build tableless -DTABLE=NULL
build runless -DRUN=NULL
build halved -DHALF_A_DEVICE
build unresolved -DNEEDS_FUNCTION
build stalled -DFAILS_TO_START
build twin -DBACKEND='"reference"'
cp "$folder/healthy.so" "$folder/twice.so"
head -c 3000 "$folder/healthy.so" >"$folder/cut.so"
seq 100 >"$folder/prose.so"
echo 'int vendor_initialise(void) { return 0; }' |
    "${compiler[@]}" -shared -fPIC -x c - -o "$scratch/libvendor.so"
build dependent -DNEEDS_FUNCTION -L"$scratch" -lvendor
rm "$scratch/libvendor.so"

tenon devices >"$scratch/devices" 2>&1
report $? "tenon devices works among broken plugins" "$(cat "$scratch/devices")"

# explains WHAT NAME PATTERN: the listing gives this reason at or just below the name.
explains() {
    grep -A1 -- "$2" "$scratch/devices" >"$scratch/tap"
    says "$1" "$3"
}
explains "a wrong major version is named, with ours" major.so 'tenon 2\.0.*tenon 1\.'
explains "so is a later release, with the cure" newer.so 'tenon 1\.99.*TN_TARGET_VERSION'
explains "a table without its size is refused" sizeless.so 'size as 0'
explains "a missing entry is named" entryless.so 'does not export tn_plugin_entry'
explains "an entry that gives no table is refused" tableless.so 'gave NULL'
explains "a kernel's missing function is named" runless.so 'neg lacks the function run'
explains "a device's missing function is named" halved.so 'lacks the function allocate'
explains "an unresolved symbol is named" unresolved.so 'vendor_initialise'
explains "a missing shared library is named" dependent.so 'libvendor\.so'
explains "a file that is no plugin is refused" prose.so 'ELF'
explains "a file that is cut short is refused" cut.so 'cut short'
explains "a failing start gives its own reason" stalled 'the firmware is too old'
explains "a duplicate backend is named" twin.so 'duplicate name: the backend reference'
explains "a duplicate plugin is named" twice.so 'duplicate name: the plugin healthy'

for backend in reference healthy shorter longer; do
    conforms "$backend works beside them" $backend --only neg/f32
done
exits "asking for a backend that cannot start gives the reason" 1 "the firmware is too old" \
    tenon conform stalled
exits "asking for one whose plugin did not load gives the reason" 1 "libvendor.so" \
    tenon conform dependent
TENON_OPTIONS=healthy.colour=vermilion prints "options arrive through TENON_OPTIONS" vermilion \
    tenon devices

rm "$folder"/*
build bare -DBARE_OPERATOR=
exits "an operator without cases fails the complete check" 1 "" \
    tenon conform reference --complete --only test.Bare
check "for that reason" grep -q 'has no cases' "$scratch/stdout"
build bare -DBARE_OPERATOR='.cases = "[N]"'
exits "so does one without a reference kernel" 1 "" tenon conform reference --complete --only test.Bare
check "for that reason" grep -q 'has no reference kernel' "$scratch/stdout"

mv "$folder/bare.so" "$scratch/bare.so"
build bare -DFAILS_TO_START
conforms "a plugin given by path wins over an installed one of its name" "$scratch/bare.so" --only neg

# compiles_for VERSION: whether the headers take that TN_TARGET_VERSION.
compiles_for() {
    echo '#include <tenon/plugin.h>' |
        "${compiler[@]}" -fsyntax-only -I"$SOURCE_DIR/include" -DTN_TARGET_VERSION="$1" -x c -
}
check "the headers can target the first release" compiles_for 1000
exits "but no later one than their own" 1 TN_TARGET_VERSION compiles_for 1999
done_testing
