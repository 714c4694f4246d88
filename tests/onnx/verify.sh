#!/usr/bin/env bash
# `tenon verify` on folders in ONNX's test layout.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

assemble() { "$BUILD_DIR/tests/onnx/assemble" "$@"; }

# make_case NAME MODEL INPUT OUTPUT
make_case() {
    mkdir -p "$scratch/$1/test_data_set_0"
    assemble model "$2" "$scratch/$1/model.onnx"
    assemble tensor "$3" "$scratch/$1/test_data_set_0/input_0.pb"
    assemble tensor "$4" "$scratch/$1/test_data_set_0/output_0.pb"
}

# reports NAME TEXT FOLDER...: verification fails, and says so on standard output.
reports() {
    local name=$1 text=$2 output status
    shift 2
    output=$(cd "$scratch" && tenon verify "$@" 2>&1)
    status=$?
    [ $status -eq 1 ] && [[ $output == *"$text"* ]]
    report $? "$name" "expected status 1 and \"$text\", got $status:"$'\n'"$output"
}

negate='opset 20; in x f32[2]; y = Neg(x); out y'
make_case right "$negate" 'f32[2]{1,nan}' 'f32[2]{-1.0001,nan}'
make_case value "$negate" 'f32[2]{1,2}' 'f32[2]{-1,-2.1}'
make_case coarse 'opset 20; in x bf16[1]; y = Neg(x); out y' 'bf16[1]{1}' 'bf16[1]{-1.015625}'
make_case nan "$negate" 'f32[2]{1,nan}' 'f32[2]{-1,0}'
make_case infinite "$negate" 'f32[2]{1,2}' 'f32[2]{-1,inf}'
make_case shape "$negate" 'f32[2]{1,2}' 'f32[1,2]{-1,-2}'
make_case dtype "$negate" 'f32[2]{1,2}' 'f64[2]{-1,-2}'
make_case large 'opset 20; in x i64[1]; y = Abs(x); out y' 'i64[1]{9007199254740993}' \
    'i64[1]{9007199254740992}'
make_case unsupported 'opset 20; in x f32[2]; y = Frobnicate(x); out y' 'f32[2]{1,2}' 'f32[2]{1,2}'

prints "a right answer passes" "ok 1 - $scratch/right" tenon verify "$scratch/right"
prints "the output has a plan" "1..2" tenon verify "$scratch/right" "$scratch/right"
reports "a wrong value fails, and is shown" "element 1 is -2, expected -2.1" value
prints "the tolerance can be set" "ok 1" tenon verify --rtol 0.1 "$scratch/value"
prints "bf16 may be off by two steps" "ok 1" tenon verify "$scratch/coarse"
reports "a NaN matches nothing else" "not ok 1" nan
reports "an infinity matches nothing else" "not ok 1" infinite
reports "a wrong shape fails" "expected f32 [1, 2]" shape
reports "a wrong dtype fails" "expected f64 [2]" dtype
reports "integers must be exact, however large" "not ok 1" large
reports "a failure does not stop the rest" $'Frobnicate\nok 2 - right' unsupported right
reports "a missing folder fails" "not ok 1 - nowhere" nowhere

cp -r "$scratch/right" "$scratch/second"
cp -r "$scratch/value/test_data_set_0" "$scratch/second/test_data_set_7"
reports "every data set is run" "test_data_set_7" second
rm -r "$scratch"/second/test_data_set_*
reports "a folder without data sets fails" "no test_data_set" second

# A SequenceProto of one tensor: field 3, its length, then the tensor.
make_case sequence 'opset 20; in x f32[1]; y = SequenceConstruct(x); out y' 'f32[1]{1}' 'f32[1]{1}'
expected=$scratch/sequence/test_data_set_0/output_0.pb
{ printf '\x1a\x0a' && cat "$expected"; } >"$scratch/item"
cp "$scratch/item" "$expected"
prints "sequences are compared" "ok 1" tenon verify "$scratch/sequence"
cat "$scratch/item" >>"$expected"
reports "a sequence of the wrong length fails" "1 tensors, expected 2" sequence

exits "no folder is wrong usage" 2 "verify" tenon verify
done_testing
