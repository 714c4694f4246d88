#!/usr/bin/env bash
# The kit catches each deliberate fault, says what it saw, and cannot be passed by accident.
# shellcheck source=tests/conformance/conform.bash
. "$SOURCE_DIR/tests/conformance/conform.bash"

faulty=$(module faulty)
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:handle_segv=0

# catches FAULT ONLY PATTERN [ARGUMENT...]: the kit fails, in words that match.
catches() {
    local fault=$1 only=$2 pattern=$3
    shift 3
    tenon conform "$faulty" --option "faulty.fault=$fault" --only "$only" "$@" \
        >"$scratch/tap" 2>"$scratch/stderr"
    [ $? -eq 1 ] && grep -q '^not ok' "$scratch/tap" && grep -Eq -- "$pattern" "$scratch/tap"
    report $? "a backend that ${fault//_/ } is caught" \
        "expected /$pattern/ in:"$'\n'"$(cat "$scratch/tap" "$scratch/stderr")"
}

conforms "without a fault, the backend passes" "$faulty" --quick
says "its kernels are native" '^ok .* add: native i32 f32, declined .*f64'
says "what it lacks is declined, and not run by another backend" '^ok .* exp: declined # SKIP'
says "its claim is seen" '^ok .* fuse.elementwise: claimed f32'
if command -v prove >/dev/null; then
    prints "prove accepts the output" "Result: PASS" prove --exec cat "$scratch/tap"
else
    skip "prove accepts the output" "prove is not installed"
fi

catches ignores_strides add/f32 'input ., (transposed|with|channels)'
catches ignores_broadcasts add/f32 'first bad element'
catches ignores_offsets add/f32 'at an offset'
catches writes_too_far add/f32 'guard bytes were overwritten: output 0 has 1 elements.* offset 1$'
catches writes_too_early add/f32 'guard bytes were overwritten.* offset -1$'
catches changes_input add/f32 'input 0 was changed'
catches skips_scalars add/f32 'add f32\[\] f32\[\]'
catches splits_wrongly add/f32 'first bad element: output 0 at \[131074\]'
catches fails_in_place add/f32 'called in place'
catches drops_nan relu/f32 'is 0, expected -?nan, from -?nan'
catches loses_signed_zero add/f32 'is 0, expected -0, from -0 and -0'
catches overflows_to_finite add/f32 'expected inf'
catches saturates add/i32 'is 2147483647, expected -2147483648'
catches imprecise add/f32 'first bad element'
catches keeps_state add/f32 'right at first, but in a second run'
catches races add/f32 'right alone, but with 3 threads at once'
catches reports_an_error add/f32 'error: .*overheated'
catches reads_before_copy_ends add/f32 'first bad element'
catches upload_jumps_queue add/f32 'with uploads into its inputs queued behind it'
catches download_jumps_queue 'device.*' '^not ok .* device.copies'
catches reads_host_late device.uploads '^not ok .* device.uploads'
catches uploads_without_offset 'device.*' '^not ok .* device.offsets'
catches copies_whole_words 'device.*' '^not ok .* device.copies'
catches misreports_exhaustion 'device.*' 'must fail with TN_ERROR_MEMORY'
catches leaks device.release 'after 1[0-9] buffers were allocated and freed'
catches gives_up add/f32 'error: .*not this size'
catches claims_and_drops_nan relu/f32 'relu f32\[729\], in a plan'
catches fuses_wrongly fuse.elementwise '^not ok .* fuse.elementwise'
catches spoils_shared_value fuse.elementwise 'also an output'
catches declines_everything add,relu '^not ok .* runs at least one case'
catches crashes_at_start add '^not ok 1 - the backend starts'
catches exits add/f32 'ended the process with status 0'

catches crashes add,relu 'crashed: Segmentation fault'
says "the run goes on after a crash" '^ok .* relu: native'
catches hangs add/f32,relu 'hung: no answer in 2 s' --timeout 2
says "the run goes on after a hang" '^not ok .* add: FAILED f32 \([0-9]{2,} cases, 1 failed'

catches skips_tail add/f32 'first bad element: output 0 at \[8\]'
says "a failure shows the inputs" '^# input 1, contiguous: -?[0-9.]+ -?[0-9.]+ '
repeat=$(sed -n 's/^# repeat: //p' "$scratch/tap" | head -n 1)
eval "$repeat" >"$scratch/tap"
says "the command that it prints repeats that case alone" '^not ok 1 - add: .*\(1 case, 1 failed\)'

conforms "lower precision passes once it is declared" "$faulty" \
    --option faulty.fault=declares_its_imprecision --only add/f32
says "the declared precision is reported" '^# precision: 11 '
conforms "a racing backend passes once it asks to be serialised" "$faulty" --backend serialised \
    --option serialised.fault=races --only add/f32
conforms "what a driver prints stays out of the TAP" "$faulty" --option faulty.fault=chatters \
    --only add/f32
check "and goes to the standard error" grep -q 'said the driver' "$scratch/stderr"

conforms "--bench passes" "$faulty" --bench --only relu
says "and times each kernel" '^# +[0-9.]+ us, reference +[0-9.]+ us: relu f32\[[0-9]{6}\]'

exits "--complete fails a backend that lacks a primitive" 1 "" \
    tenon conform "$faulty" --complete --only add,exp
exits "running no case fails" 1 "" tenon conform reference --only no_such_operator
exits "an unknown backend is named, with the known ones" 1 "reference" tenon conform no_such_backend
exits "a missing file is named" 1 "absent.so" tenon conform "$scratch/absent.so"
exits "no backend at all is wrong usage" 2 "BACKEND" tenon conform
done_testing
