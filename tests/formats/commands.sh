#!/bin/bash
# tenon show, convert and compare, and the examples that read and plot files.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"

files=$SOURCE_DIR/tests/formats/files
fashion=$SOURCE_DIR/examples/fashion
cd "$scratch" || exit 1

# gives NAME TEXT COMMAND...: the command's standard output is exactly TEXT.
gives() {
    local name=$1 text=$2 output
    shift 2
    output=$("$@" 2>stderr)
    [ "$output" = "$text" ]
    report $? "$name" "expected:"$'\n'"$text"$'\n'"got:"$'\n'"$output"$'\n'"$(cat stderr)"
}

# differ NAME TEXT ARGUMENT...: tenon compare ends with 1, and says TEXT.
differ() {
    local name=$1 text=$2 output
    shift 2
    output=$(tenon compare "$@" 2>&1)
    [[ $? -eq 1 && $output == *"$text"* ]]
    report $? "$name" "expected status 1 and \"$text\", got:"$'\n'"$output"
}

# Element (row, column) is 256 * row + column.
seq 0 65535 >counting.txt
check "text converts to raw f32" tenon convert counting.txt counting.raw --dtype f32
centre='tensor([[32639., 32640., 32641.],
        [32895., 32896., 32897.],
        [33151., 33152., 33153.]])'
raw=(counting.raw --dtype f32 --shape "256,256")
gives "show prints a slice of a raw file" "$centre" tenon show "${raw[@]}" --slice 127:130,127:130
gives "the example prints the centre of a raw file" "$centre" "$BUILD_DIR/examples/raw_centre" counting.raw
prints "a large tensor is summarised" "2.0000e+00,  ..., 2.5300e+02," tenon show "${raw[@]}"
prints "--full shows the middle" "3.2896e+04" tenon show "${raw[@]}" --full
gives "--stats gives the figures" \
    "f32 [256, 256]  min 0, max 65535, mean 32767.5, std 18918.8, 0 NaN, 0 infinite" \
    tenon show "${raw[@]}" --stats
gives "--offset skips bytes" "tensor([65535.])" tenon show counting.raw --dtype f32 --offset 262140
exits "a wrong shape states both sizes" 1 "takes 261120 bytes, but the file has 262144" \
    tenon show counting.raw --dtype f32 --shape 256x255
seq 10 15 >six.txt
prints "text stays text when it is given a shape" "[[10, 11, 12]," tenon show six.txt --dtype u8 --shape 2,3
exits "a shape that is no list is wrong usage" 2 "sizes such as" tenon show counting.raw --shape big
exits "an unknown dtype is wrong usage" 2 "must be a dtype" tenon show counting.raw --dtype real
exits "a slice out of range fails" 1 "300" tenon show "${raw[@]}" --slice 300
exits "a missing file is named" 1 "absent.npy" tenon show absent.npy

printf '1,5\n2,25\n' >pairs.txt
exits "an ambiguous table fails" 1 "line 1 is ambiguous" tenon show pairs.txt
gives "--read settles it" "tensor([1.50, 2.25])" \
    tenon show pairs.txt --read decimal=, --dtype f32 --precision 2
exits "an unknown option lists the known" 1 "delimiter" tenon show pairs.txt --read comma=1

printf 'name,kg,cm\n"Lee, A",61.5,170\n' >people.csv
exits "a text column names the cure" 1 "columns=1,2" tenon show people.csv
gives "--columns reads the others" "tensor([[170.0000,  61.5000]])" \
    tenon show people.csv --columns cm,1 --dtype f32
gives "as does --read" "tensor([170.])" tenon show people.csv --read columns=2 --dtype f32

prints "a few tensors are shown by name" $'b: i64 [2]\ntensor([' tenon show "$files/zip64.npz"
prints "many are listed" "model.1.num_batches_tracked" tenon show "$files/checkpoint.pt"
gives "--name picks one" "tensor(15.)" tenon show "$files/checkpoint.pt" --name views.3
exits "a wrong name lists the right ones" 1 "model.0.weight" tenon show "$files/checkpoint.pt" --name w
prints "a name stays text" '\x1b[2J\xc2\x9b0mname\x0a: f32' tenon show "$files/hostile_name.npz"
prints "in statistics too" '\x1b[2J' tenon show "$files/hostile_name.npz" --stats
differ "and in a comparison" '\x1b[2J' "$files/hostile_name.npz" "$files/zip64.npz"
exits "pickled code is refused" 1 "never run" tenon show "$files/code.pt"

prints "a model shows its inputs" "picture: f32 [batch, 1, 28, 28]" tenon show "$fashion/model.onnx"
prints "its outputs" "logits: f32 [batch, 10]" tenon show "$fashion/model.onnx"
prints "its weights" "f32: 55338 elements, 221.4 kB" tenon show "$fashion/model.onnx"
prints "and its operators" "2 convolution" tenon show "$fashion/model.onnx"
exits "a model has no slice" 2 "is a model" tenon show "$fashion/model.onnx" --slice 0

check "a checkpoint converts to .npz" tenon convert "$files/checkpoint.pt" half.npz --to f16
prints "its floats are halved" "f16 [3, 2]" tenon show half.npz --stats --name model.0.weight
prints "its counters are not" "i64 []" tenon show half.npz --stats --name model.1.num_batches_tracked
prints "it agrees within f16's tolerance" "18 of 18 tensors agree" \
    tenon compare half.npz "$files/checkpoint.pt"
differ "but not exactly" "elements differ" half.npz "$files/checkpoint.pt" --rtol 0 --atol 0
exits "several tensors do not fit a .npy" 1 "one tensor, not 18" tenon convert half.npz all.npy
check "and no file is left" test ! -e all.npy
check "PyTorch's format is written too" tenon convert half.npz out.pt
prints "and gives the same tensors back" "18 of 18 tensors agree" \
    tenon compare out.pt half.npz --rtol 0 --atol 0
check "a file converts onto itself" tenon convert half.npz half.npz --name views.1 --slice :2,0
gives "and holds the slice" "tensor([0., 1.])" tenon show half.npz --name views.1 --dtype f32

# narrows VALUES FROM TO: converts those values, as a tensor called arr_0.
narrows() {
    echo "$1" >values.txt
    tenon convert values.txt values.npz --dtype "$2" && tenon convert values.npz narrow.raw --to "$3"
}
while read -r value from to; do
    exits "$value does not narrow from $from to $to" 1 "arr_0: it holds $value, which does not fit in $to" \
        narrows "1 $value" "$from" "$to"
done <<'LIST'
65520 f32 f16
-70000 i32 f16
1e+100 f64 f32
500 f32 f8e4m3fn
inf f32 f8e4m3fn
8 f32 f4e2m1
128 i64 i8
-1 i8 u64
256 f32 u8
nan f32 i32
8 u8 i4
LIST
check "and no file is left" test ! -e narrow.raw
check "what f16 has stays, and the rest is rounded" narrows "65519 -inf nan 1e-30" f32 f16
check "an integer's whole range fits" narrows "-128 127.9" f32 i8
exits "--dtype does not wrap either" 1 "does not fit in u8" tenon show values.npz --dtype u8

echo before >log.txt
tenon convert six.txt /dev/stdout --dtype u8 --slice :1 --write format=text >>log.txt
gives "standard output keeps what it held" $'before\n10' cat log.txt
tenon convert "$files/zip64.npz" /dev/stdout --write format=npz | cat >piped.npz
prints "an archive goes through a pipe whole" "2 of 2 tensors agree" tenon compare piped.npz "$files/zip64.npz"
if have_plugin safetensors; then
    tenon convert "$files/dtypes.safetensors" one.safetensors --name float32 --to f16
    check "convert keeps safetensors' metadata" grep -aq '"__metadata__":{"format":"pt"}' one.safetensors
else
    skip "convert keeps safetensors' metadata" "Jansson was not found"
fi

check "a matrix converts to CSV" tenon convert "$files/matrix.npy" matrix.csv
prints "without losing a bit" "identical" tenon compare matrix.csv "$files/matrix.npy" --dtype f32
sed '65000s/.*/-1/' counting.txt >changed.txt
differ "one wrong element is found" "1 of 65536 elements differ" counting.txt changed.txt
differ "with its place and values" "at [64999]: 64999 against -1" counting.txt changed.txt
differ "shapes must be equal" "the shapes differ" counting.txt matrix.csv
echo "nan inf 1" >odd.txt
echo "1 inf 1" >plain.txt
prints "NaN matches NaN" "identical" tenon compare odd.txt odd.txt
differ "but no number" "nan against 1" odd.txt plain.txt --atol 1e9
echo 9007199254740992 >even.txt
echo 9007199254740993 >next.txt
differ "large integers are compared exactly" "difference 1 " even.txt next.txt --dtype i64
differ "a tensor that one file lacks is named" "a: only in" "$files/zip64.npz" "$files/dtypes.npz"
exits "a negative tolerance is wrong usage" 2 "negative" tenon compare odd.txt odd.txt --rtol -1

if tenon convert "$files/rgb.png" rgb.npy 2>stderr; then
    check "show plots" tenon show "${raw[@]}" --plot heat.png --write width=500 --write x_range=-1,1
    prints "a PNG picture" "u8 [600, 500, 3]" tenon show heat.png --stats
    exits "of one tensor" 1 "--name" tenon show "$files/zip64.npz" --plot two.png
    prints "the example's surface runs from -1 to 1" "min -0.999999, max 0.999999" \
        "$BUILD_DIR/examples/surface" surface.png
    prints "and is drawn" "u8 [600, 800, 3]" tenon show surface.png --stats
else
    skip "plots" "libpng was not found"
fi

done_testing
